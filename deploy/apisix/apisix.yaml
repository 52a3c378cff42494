# A route behind Varco, for APISIX's standalone mode. The Admin API takes the same plugin.
routes:
  - id: app
    uri: /*
    upstream:
      type: roundrobin
      nodes: {"127.0.0.1:3000": 1}
    plugins:
      forward-auth:
        # One address: a node on this host, or a service in front of several.
        uri: http://127.0.0.1:8429/v1/auth
        # Every header that the policy's identify section reads. APISIX adds the
        # X-Forwarded-* ones itself.
        request_headers: [Authorization, User-Agent, X-Api-Key]
        # For nodes with an API token:
        # extra_headers: {Varco-Token: API-TOKEN}
        # What the client hears of a denial.
        client_headers:
          - Content-Type
          - Retry-After
          - RateLimit
          - RateLimit-Policy
          - X-RateLimit-Limit
          - X-RateLimit-Remaining
          - X-RateLimit-Reset
          - x-ratelimit-limit-requests
          - x-ratelimit-remaining-requests
          - x-ratelimit-reset-requests
          - x-ratelimit-limit-tokens
          - x-ratelimit-remaining-tokens
          - x-ratelimit-reset-tokens
        # In milliseconds: a second above the policy's forward_auth.max_delay.
        timeout: 3000
        keepalive_pool: 64
        # When Varco cannot be reached, the request passes.
        allow_degradation: true
#END
