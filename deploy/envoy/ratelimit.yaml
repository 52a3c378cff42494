# A site behind Varco, by Envoy's rate limit filter: envoy -c ratelimit.yaml
# policy.yaml, beside this file, has limits for its descriptor.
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
                # Behind a load balancer, set xff_num_trusted_hops too.
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: site
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: app}
                      # One descriptor, so that a request takes from all its limits or none.
                      rate_limits:
                        - actions:
                            - remote_address: {}
                            - request_headers: {header_name: ":method", descriptor_key: method}
                            - request_headers: {header_name: ":path", descriptor_key: path, skip_if_absent: true}
                            # Without skip_if_absent, a request with no key would meet no limit at all.
                            - request_headers: {header_name: x-api-key, descriptor_key: api_key, skip_if_absent: true}
                            - request_headers: {header_name: user-agent, descriptor_key: user_agent, skip_if_absent: true}
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: site
                      # The default of 20 ms would let checks pass unanswered while a node fails.
                      timeout: 0.5s
                      # When no node answers, the request passes. With true it gets a 500.
                      failure_mode_deny: false
                      enable_x_ratelimit_headers: DRAFT_VERSION_03
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: {cluster_name: varco}
                          # The API token, which nodes without one ignore.
                          initial_metadata: [{key: varco-token, value: API-TOKEN}]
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
              - endpoint: {address: {socket_address: {address: 127.0.0.11, port_value: 9429}}}
              - endpoint: {address: {socket_address: {address: 127.0.0.12, port_value: 9429}}}
              - endpoint: {address: {socket_address: {address: 127.0.0.13, port_value: 9429}}}
      # One node that is up answers for all, so never send to those that are down.
      common_lb_config:
        healthy_panic_threshold: {value: 0}
      health_checks:
        - timeout: 1s
          interval: 1s
          no_traffic_interval: 1s
          unhealthy_threshold: 1
          healthy_threshold: 1
          grpc_health_check: {}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {}
