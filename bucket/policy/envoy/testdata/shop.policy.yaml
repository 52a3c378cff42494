# Imported from envoyproxy/ratelimit. Each descriptor that Envoy sends is one check:
# envoy.N is its Nth entry as key=value, and envoy.depth is how many entries it has.
version: 1
limits:
  # a.yaml:3
  - name: shop.per_address
    match: {domain: shop, envoy.1: "remote_address=*", envoy.depth: 1, envoy.override: ""}
    except: {envoy.1: remote_address=192.0.2.1}
    per: envoy.1
    rate: 10/s
    algorithm: fixed_window
    unit: hits
    charge: always

  # a.yaml:12
  - name: shop.api_key.path_export_any
    match: {domain: shop, envoy.1: ["api_key=*", api=key], envoy.2: "path=/export/*", envoy.depth: 2, envoy.override: ""}
    per: envoy.1
    rate: 1000/30d
    algorithm: fixed_window
    unit: hits
    charge: always

  # a.yaml:18
  - name: shop.api_key.path
    match: {domain: shop, envoy.1: ["api_key=*", api=key], envoy.2: "path=*", envoy.depth: 2, envoy.override: ""}
    except: {envoy.2: "path=/export/*"}
    per: [envoy.1, envoy.2]
    rate: 60/minute
    shadow: true
    algorithm: fixed_window
    unit: hits
    charge: always

  # a.yaml:23
  - name: shop.role_staff
    match: {domain: shop, envoy.1: role=staff, envoy.depth: 1, envoy.override: ""}
    rate: unlimited
    replaces: shop.per_address

  # a.yaml:1: a descriptor that carries its own limit meets this one alone
  - name: shop.override
    match: {domain: shop}
    per: envoy.override
    rate: unlimited
    caller_rate: true
    algorithm: fixed_window
    unit: hits
    charge: always
