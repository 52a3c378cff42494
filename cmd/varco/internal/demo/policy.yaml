# An API that is sold by plans, with a language model behind it.
version: 1
identify: {paths: loose}

limits:
  - name: api
    match: {path: /api/*}
    per: tenant
    rate: 10/s
    burst: 20
    variants: [{name: generous, share: 50%, rate: 15/s, burst: 30}] # an A/B test

  # What each tenant pays for.
  - name: plan
    per: tenant
    algorithm: fixed_window
    rate: 1000000/month
    status: 402
    variants: [{name: free, match: {tier: free}, rate: 500/month}]
    usage: {keep: 400d}

  # What each tenant may spend on the model.
  - name: budget
    match: {path: /chat}
    per: tenant
    algorithm: fixed_window
    currency: USD
    rate: 50.00/month
    prices: {tokens: 0.60/1000000}
    status: 402
    usage: {keep: 400d}

  # What the model's provider allows, shared among the tenants.
  - name: provider
    match: {path: /chat}
    unit: tokens
    rate: 300000/minute
    burst: 20000
    fair: {by: tenant}
    variants: [{name: pro, match: {tier: pro}, weight: 3}]

  - name: login
    match: {method: POST, path: /login}
    per: ip
    rate: 5/minute
    algorithm: sliding_log
    on_partition: deny
    ban: {for: 15m, factor: 2}
    message: Too many sign-in attempts.
