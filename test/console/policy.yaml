# What an API with plans and a language model behind it might have.
version: 1
limits:
  - name: api
    per: tenant
    rate: 20/s
    burst: 40
    variants:
      - {name: partner, match: {api_key: sk-live-partner-0123456789abcdef}, rate: 500/s}
      - {name: generous, share: 50%, rate: 30/s}

  - name: plan # what each tenant pays for
    per: tenant
    algorithm: fixed_window
    rate: 10000/month
    status: 402
    usage: {keep: 400d}

  - name: budget
    per: tenant
    match: {path: /v1/chat}
    algorithm: fixed_window
    currency: USD
    rate: 50.00/month
    prices: {tokens: 3.00/1000000}
    usage: {keep: 400d}

  - name: provider
    match: {path: /v1/chat}
    unit: tokens
    rate: 600000/minute
    burst: 20000
    fair: {by: tenant}
    variants:
      - {name: pro, match: {tier: pro}, weight: 3}

  - name: login
    per: ip
    match: {method: POST, path: /login}
    rate: 5/minute
    ban: 15m
    message: Too many attempts.

  - name: keys
    per: api_key
    rate: 100/day
