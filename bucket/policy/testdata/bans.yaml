# Bans, in full and in short, and the status 403.
version: 1
limits:
  - {name: login, per: ip, rate: 5/minute, algorithm: sliding_log, status: 403, ban: {for: 15m, factor: 1.5, max: 24h, forget: 7d}}
  - {name: api, per: user, rate: 100/s, ban: 1m}
