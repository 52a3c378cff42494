# A site behind Varco: traefik --configfile traefik.yaml, with dynamic.yaml and
# nodes.yaml in the directory below.
providers:
  file: {directory: /etc/traefik/dynamic}

entryPoints:
  web:
    address: 127.0.0.1:8080
    # Keeps the site's routers off the entry point below.
    asDefault: true

  # Where the varco middleware asks, and nodes.yaml listens. If a node on this host
  # has the port, choose another, here and in dynamic.yaml.
  varco:
    address: 127.0.0.1:8429
    forwardedHeaders:
      trustedIPs: [127.0.0.1]
      notAppendXForwardedFor: true

# nodes.yaml takes its 200 for a yes when no node answers.
ping: {manualRouting: true}
