# A site behind Varco, for Traefik's file provider.
http:
  middlewares:
    # For nodes with an API token: put it here, and give the router
    # [varco-token, varco, varco-no-token], so that the service never sees it.
    varco-token:
      headers: {customRequestHeaders: {Varco-Token: API-TOKEN}}
    varco-no-token:
      headers: {customRequestHeaders: {Varco-Token: ""}}

    varco:
      forwardAuth:
        # One address: a node on this host, or a service in front of several.
        address: http://127.0.0.1:8429/v1/auth
        # Traefik then writes every X-Forwarded-* header itself. With true, a
        # client's own X-Forwarded-Uri could choose the limits that it meets.
        trustForwardHeader: false

  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [varco]
      service: app

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
