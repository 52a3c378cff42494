# Nothing here comes back while a test runs, and a crash changes no count.
identify:
  headers: {api_key: X-Api-Key}
limits:
  - {name: calls, per: user, rate: 5/day, algorithm: sliding_log, allowance: 0, message: Five a day.}
  - {name: tokens, per: tenant, unit: tokens, rate: 1000/day, algorithm: sliding_log, allowance: 0}
  - {name: slots, per: job, algorithm: concurrency, max: 1}
  - {name: hook, per: hook, rate: 1/day, algorithm: sliding_log, caller_rate: true, allowance: 0}
  - {name: plan, per: customer, rate: 1/day, algorithm: sliding_log, status: 402, allowance: 0}
  - {name: key, per: api_key, match: {path: /api/*}, rate: 1/day, algorithm: sliding_log, allowance: 0, message: One a day.}
  - {name: secret, per: api_key, match: {path: /api/*}, rate: 1/day, algorithm: sliding_log, allowance: 0, hidden: true}
  - {name: login, per: account, rate: 1/day, algorithm: sliding_log, status: 403, ban: {for: 1h}}
  - {name: outage, per: visitor, rate: 1000/s}
