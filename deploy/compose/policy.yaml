# The policy of docker-compose.yml. The nodes apply it whenever it is saved.
version: 1

limits:
  # Five sign-in attempts in any minute, for each address.
  - name: login
    match: {method: POST, path: /login}
    per: ip
    rate: 5/minute
    algorithm: sliding_log
    on_partition: deny
    message: Too many sign-in attempts.

  # The API, for each user, or for each address where there is no user.
  - name: api
    match: {path: /api/*}
    per: user|ip
    rate: 20/s
    burst: 100
