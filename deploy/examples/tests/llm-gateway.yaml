# varco policy test deploy/examples/llm-gateway.yaml deploy/examples/tests/llm-gateway.yaml
tests:
  - name: a key has four streams, and a settlement frees them
    attributes: {api_key: k-1, model: small-1}
    checks:
      - {reserve: replies, times: 4, units: {tokens: 5000}, expect: allowed, remaining: {tokens: 70000}}
      - {reserve: fifth, units: {tokens: 5000}, expect: denied, denied_by: streams}
      - {settle: replies, units: {tokens: 1000}}
      - {reserve: fifth, units: {tokens: 5000}, expect: allowed, remaining: {tokens: 81000, streams: 3}}

  - name: a stream that is never settled ends with its reservation
    attributes: {api_key: k-1, model: small-1}
    checks:
      - {reserve: lost, times: 4, ttl: 2m, units: {tokens: 10}, expect: allowed}
      - {after: 119s, reserve: next, units: {tokens: 10}, expect: denied, retry_after: 1s}
      - {after: 1s, reserve: next, units: {tokens: 10}, expect: allowed}

  - name: a tenant pays for what its replies used, at each model's prices
    attributes: {tenant: acme, model: large-2}
    checks:
      - {reserve: reply, units: {input_tokens: 1000, output_tokens: 4000}, expect: allowed, remaining: {budget: 49.937}}
      - {settle: reply, units: {output_tokens: 800}}
      - {units: {input_tokens: 1000000}, attributes: {model: small-1}, expect: allowed, remaining: {budget: 49.835}}
      - {units: {output_tokens: 3330000}, expect: denied, status: 402}

  - name: a large model's tokens count four times
    attributes: {api_key: k-1, model: large-2}
    checks:
      - {reserve: reply, units: {tokens: 20000}, expect: allowed, variant: {tokens: large}, remaining: {tokens: 10000}}
      - {reserve: more, units: {tokens: 25000}, expect: denied, reason: too_large}
      - {reserve: more, units: {tokens: 25000}, attributes: {tier: pro}, expect: allowed, variant: {tokens: pro-large}}

  - name: a greedy tenant leaves room at the provider for a modest one
    attributes: {model: small-1}
    checks:
      - {attributes: {tenant: greedy}, times: 16, units: {tokens: 100000}, expect: allowed, remaining: {provider: 400000}}
      - {attributes: {tenant: greedy}, units: {tokens: 100000}, expect: denied, denied_by: provider, subreason: over_share, retry_after: 3s}
      - {attributes: {tenant: modest}, times: 12, units: {tokens: 5000}, expect: allowed}

  - name: batch work leaves the provider's burst to the others
    attributes: {model: small-1, tenant: acme}
    checks:
      - {attributes: {kind: batch}, times: 16, units: {tokens: 5000}, expect: allowed}
      - {attributes: {kind: batch}, units: {tokens: 5000}, expect: denied, denied_by: provider}
      - {times: 15, units: {tokens: 100000}, expect: allowed}

  - name: a fifth stream waits for one of the four to end
    attributes: {api_key: k-1, model: small-1}
    checks:
      - {reserve: replies, times: 4, units: {tokens: 1000}, expect: allowed}
      - {reserve: fifth, wait: 30s, units: {tokens: 1000}, expect: allowed, waited: 8s}
      - {after: 8s, settle: replies}

  - name: a batch job waits for its tokens, unless they cannot come in time
    attributes: {api_key: k-1, tenant: acme, kind: batch, model: small-1}
    checks:
      - {units: {tokens: 90000}, expect: allowed}
      - {wait: 1m, units: {tokens: 45000}, expect: allowed, waited: 30s}
      - {wait: 1m, units: {tokens: 60000}, expect: denied, waited: 0s, retry_after: 70s}
