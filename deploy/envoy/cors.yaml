# Lets pages of one other origin read every answer, denials included. Put in that origin,
# and add these two parts to either sample.

# To the HttpConnectionManager, as its first filter. It then answers preflights before
# Varco is asked, and adds its headers to the denials of the filters after it.
http_filters:
  - name: envoy.filters.http.cors
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors

# To the virtual host.
route_config:
  virtual_hosts:
    - name: site
      domains: ["*"]
      typed_per_filter_config:
        envoy.filters.http.cors:
          "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.CorsPolicy
          allow_origin_string_match: [{exact: "https://app.example.com"}]
          allow_methods: GET, POST, PUT, PATCH, DELETE
          allow_headers: Authorization, Content-Type, X-Api-Key
          expose_headers: Retry-After, RateLimit, RateLimit-Policy
