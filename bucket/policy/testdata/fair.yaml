# The keys of fair shares.
limits:
  - name: provider
    rate: 90000/minute
    unit: tokens
    fair: {by: tenant}
    variants:
      - {name: enterprise, match: {plan: enterprise}, weight: 3}
      - {name: batch, match: {kind: batch}, priority: -1}
  - {name: workers, per: org, algorithm: concurrency, max: 50, fair: {by: [team lowercase, user|ip /24]}, weight: 2, priority: 1}
  - {name: search, rate: 100/s, variants: [{name: crawler, match: {kind: crawler}, priority: -5}]}
