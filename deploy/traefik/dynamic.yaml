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
        # One address: a node on this host, or what nodes.yaml puts in front of several.
        address: &varco http://127.0.0.1:8429/v1/auth
        # Traefik then writes every X-Forwarded-* header itself. With true, a
        # client's own X-Forwarded-Uri could choose the limits that it meets.
        trustForwardHeader: false

    # In place of varco, behind a load balancer that is in the entry point's
    # forwardedHeaders.trustedIPs. A balancer adds to X-Forwarded-For, but passes on
    # whatever a client writes in the other three.
    varco-behind-balancer:
      chain: {middlewares: [varco-drop-claims, varco-trusting]}
    varco-drop-claims:
      headers:
        customRequestHeaders: {X-Forwarded-Host: "", X-Forwarded-Method: "", X-Forwarded-Uri: ""}
    varco-trusting:
      forwardAuth: {address: *varco, trustForwardHeader: true}

    # Before varco, for pages of another origin. It answers their preflights too.
    varco-cors:
      headers:
        accessControlAllowOriginList: ["https://app.example.com"]
        accessControlAllowMethods: [GET, POST, PUT, PATCH, DELETE]
        accessControlAllowHeaders: [Authorization, Content-Type, X-Api-Key]
        accessControlExposeHeaders: [Retry-After, RateLimit, RateLimit-Policy]
        addVaryHeader: true

  routers:
    app:
      rule: PathPrefix(`/`)
      # Varco sees the path as it is at its turn, so rewrites and error pages come after it.
      middlewares: [varco]
      service: app

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
