# yaml-language-server: $schema=../../bucket/policy/policy.schema.json
#
# A gateway in front of language models: requests, tokens and open streams for
# each API key, and a budget for each tenant, under the provider's own ceiling.
#
# Reserve the prompt's tokens plus the most that the reply may have:
#
#   POST /v1/reserve {"attributes": {"api_key": "k-1", "tenant": "acme", "tier": "pro", "model": "large-2"},
#                     "units": {"tokens": 5000, "input_tokens": 1000, "output_tokens": 4000}, "ttl_ms": 120000}
#
# When the reply ends, settle what it really used. That frees the stream too:
#
#   POST /v1/settle {"reservation": "...", "units": {"tokens": 1830, "output_tokens": 830}}
#
# A batch job need not poll. With "wait_ms": 60000, its reserve waits for its turn.
version: 1
identify: {paths: loose} # for limits on paths: /A and /a/ are /a too

limits:
  - name: requests
    per: api_key
    rate: 60/minute
    variants:
      - {name: pro, match: {tier: pro}, rate: 600/minute}

  - name: tokens
    per: api_key
    unit: tokens
    rate: 90000/minute
    variants: # a large model's tokens count four times, in the same bucket
      - {name: pro-large, match: {tier: pro, model: large-*}, rate: 900000/minute, cost: 4}
      - {name: pro, match: {tier: pro}, rate: 900000/minute}
      - {name: large, match: {model: large-*}, cost: 4}

  - name: streams
    per: api_key
    algorithm: concurrency
    max: 4
    variants:
      - {name: pro, match: {tier: pro}, max: 32}
    message: Too many replies are being written for this key at once.

  - name: budget
    per: tenant
    algorithm: fixed_window
    currency: USD
    rate: 50.00/month
    status: 402
    prices: {input_tokens: 3.00/1000000, output_tokens: 15.00/1000000}
    variants:
      - {name: small, match: {model: small*}, prices: {input_tokens: 0.15/1000000, output_tokens: 0.60/1000000}}

  # What the provider allows the whole gateway, for each model. Tenants share it fairly,
  # and calls with "kind": "batch" get only what the others leave.
  - name: provider
    per: model
    unit: tokens
    rate: 2000000/minute
    fair: {by: tenant}
    variants:
      - {name: batch, match: {kind: batch}, priority: -1}
      - {name: pro, match: {tier: pro}, weight: 3}
    hidden: true
    message: The model is busy. Try again shortly.
