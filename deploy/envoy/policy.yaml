# yaml-language-server: $schema=../../bucket/policy/policy.schema.json
#
# The same limits behind either of the Envoy configurations beside this file.
version: 1

# For ext_authz only. The rate limit filter names its attributes itself.
identify:
  trusted_proxies: [127.0.0.0/8]
  headers: {api_key: X-Api-Key}

limits:
  - name: login
    match: {method: POST, path: /login}
    per: ip
    rate: 5/minute
    message: Too many sign-in attempts.

  - name: api
    match: {path: /api/*}
    per: api_key|ip
    rate: 20/s
    burst: 100

  # Nothing here checks a key, so a client that invents them still meets this.
  - name: address
    per: ip
    rate: 200/s
    hidden: true
