# forwardAuth asks one address, and answers 500 when that is down. So it asks Traefik
# itself, on the entry point varco, which tries each node and can say yes for them.
http:
  routers:
    varco-nodes:
      entryPoints: [varco]
      rule: Path(`/v1/auth`)
      # When no node answers, the request passes. To answer with a 5xx instead,
      # remove varco-down.
      middlewares: [varco-down, varco-retry]
      service: varco-nodes
      observability: {accessLogs: false}

  middlewares:
    varco-down:
      errors:
        status: ["500-504"]
        statusRewrites: {"500-504": 200}
        service: ping@internal
    varco-retry:
      # Without status, a node that dies with the question in hand would count as an outage.
      # All requests share one rotation, so an attempt can meet the same node again.
      retry: {attempts: 6, status: ["500-504"]}

  services:
    varco-nodes:
      loadBalancer:
        servers:
          - url: http://127.0.0.11:8429
          - url: http://127.0.0.12:8429
          - url: http://127.0.0.13:8429
        healthCheck: {path: /readyz, interval: 2s}
        serversTransport: varco

  serversTransports:
    varco:
      maxIdleConnsPerHost: 64
      forwardingTimeouts:
        dialTimeout: 250ms
        # A second above the policy's forward_auth.max_delay.
        responseHeaderTimeout: 3s
