# yaml-language-server: $schema=../../bucket/policy/policy.schema.json
#
# Monthly plans with top-ups. Send `tenant` and `plan` with every check.
#
# A top-up is a grant on the limit `quota` (varco bucket grant). It is spent
# after the month's own quota and is kept until it expires. Give it the payment's
# ID, and a webhook that retries grants it once. A tenant billed from another
# day of the month gets an override (varco override set).
version: 1
identify: {paths: loose} # for limits on paths: /A and /a/ are /a too

limits:
  - name: quota
    per: tenant
    algorithm: fixed_window
    rate: 1000/month # the free plan
    variants: # on an upgrade, what was used this month stays used
      - {name: starter, match: {plan: starter}, rate: 100000/month}
      - {name: business, match: {plan: business}, rate: 2000000/month}
      - {name: enterprise, match: {plan: enterprise}, rate: unlimited}
    status: 402
    message: This month's requests are used up. Buy a top-up or change your plan.

  # A quota does not stop a month's requests from arriving in one minute. What
  # this limit refuses is not taken from the quota.
  - name: pace
    per: tenant
    rate: 10/s
    burst: 20
    variants:
      - {name: paid, match: {plan: [starter, business, enterprise]}, rate: 100/s, burst: 200}
