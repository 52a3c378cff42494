# A site behind Varco, by Envoy's ext_authz filter: envoy -c ext_authz.yaml
# policy.yaml, beside this file, says how a request is identified.
static_resources:
  listeners:
    - name: site
      address:
        socket_address: {address: 127.0.0.1, port_value: 8080}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: site
                # The client is whoever connects, whatever it writes in X-Forwarded-For.
                # Behind a load balancer, add it to the policy's trusted_proxies.
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: site
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: app}
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      transport_api_version: V3
                      # When no node answers, the request passes. With false it gets a 403.
                      failure_mode_allow: true
                      # Add every header that the policy's identify names. Host and
                      # Authorization are always sent.
                      allowed_headers:
                        patterns:
                          - exact: x-forwarded-for
                          - exact: user-agent
                          - exact: x-api-key
                      http_service:
                        server_uri:
                          uri: http://varco
                          cluster: varco
                          # A second above the policy's forward_auth.max_delay.
                          timeout: 3s
                        path_prefix: /v1/auth/envoy
                        authorization_request:
                          # The API token, which nodes without one ignore.
                          headers_to_add: [{key: varco-token, value: API-TOKEN}]
                        authorization_response:
                          allowed_client_headers_on_success:
                            patterns:
                              - prefix: ratelimit
                              - prefix: x-ratelimit-
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: app
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3000}}}

    - name: varco
      connect_timeout: 0.25s
      load_assignment:
        cluster_name: varco
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.11, port_value: 8429}}}
              - endpoint: {address: {socket_address: {address: 127.0.0.12, port_value: 8429}}}
              - endpoint: {address: {socket_address: {address: 127.0.0.13, port_value: 8429}}}
      # One node that is up answers for all, so never send to those that are down.
      common_lb_config:
        healthy_panic_threshold: {value: 0}
      health_checks:
        - timeout: 1s
          interval: 1s
          no_traffic_interval: 1s
          unhealthy_threshold: 1
          healthy_threshold: 1
          http_health_check: {path: /readyz}
