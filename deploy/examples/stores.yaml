# yaml-language-server: $schema=../../bucket/policy/policy.schema.json
#
# What the stores for other libraries' limiters need. Their limits stay in your
# code: each hit carries its rate, so the rates here are never used. Copy the
# limits that your library's strategy needs into your policy.
#
#   POST /v1/check {"attributes": {"store": "fixed-window", "store_key": "login/203.0.113.7"},
#                   "rates": {"store-fixed-window": "5/60s"}}
#
# Every hit is on disk before it is answered, so a crash changes no count.
version: 1

limits:
  # The default of both express-rate-limit and Python's limits.
  - name: store-fixed-window
    match: {store: fixed-window}
    per: store_key
    algorithm: anchored_window
    rate: 1/minute
    caller_rate: true

  - name: store-moving-window
    match: {store: moving-window}
    per: store_key
    algorithm: sliding_log
    rate: 1/minute
    caller_rate: true
    allowance: 0

  - name: store-sliding-window-counter
    match: {store: sliding-window-counter}
    per: store_key
    algorithm: sliding_window
    rate: 1/minute
    caller_rate: true
    allowance: 0
