# varco policy test deploy/examples/plans.yaml deploy/examples/tests/plans.yaml
start: 2027-03-31 12:00
tests:
  - name: the free plan ends at 1,000 requests, until the next month
    attributes: {tenant: acme}
    checks:
      - {times: 1000, every: 1s, expect: allowed, remaining: {quota: 0}}
      - {at: 2027-03-31 23:00, expect: denied, denied_by: quota, status: 402, retry_after: 1h}
      - {at: 2027-04-01, expect: allowed, remaining: {quota: 999}}

  - name: an upgrade keeps what was used
    attributes: {tenant: acme}
    checks:
      - {times: 1000, every: 1s, expect: allowed}
      - {attributes: {plan: starter}, expect: allowed, variant: {quota: starter}, remaining: {quota: 98999}}

  - name: what the pace refuses is not taken from the quota
    attributes: {tenant: acme}
    checks:
      - {times: 20, expect: allowed}
      - {times: 50, expect: denied, denied_by: pace, status: 429, remaining: {quota: 980}}

  - name: a refund gives a request back
    attributes: {tenant: acme}
    checks:
      - {times: 3, expect: allowed}
      - {charge: true, cost: -1, remaining: {quota: 998}}
