package policy

// Example is a small policy to try Varco with.
const Example = `version: 1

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
    variants:
      - {name: vip, match: {tier: vip}, rate: 150/s, burst: 300}

  # Tokens and open streams for each API key: reserve, then settle.
  - {name: tpm, per: api_key, rate: 90000/minute, unit: tokens}
  - {name: streams, per: api_key, algorithm: concurrency, max: 4}

  # A monthly plan.
  - {name: plan, per: tenant, rate: 100000/month, algorithm: fixed_window, status: 402}
`
