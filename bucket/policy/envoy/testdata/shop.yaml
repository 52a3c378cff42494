domain: shop
descriptors:
  - key: remote_address
    rate_limit:
      name: per address
      unit: second
      requests_per_unit: 10
  - key: remote_address
    value: 192.0.2.1
  - key: api_key
    descriptors:
      - key: path
        value: /export/*
        share_threshold: true
        rate_limit:
          unit: month
          requests_per_unit: 1000
      - key: path
        shadow_mode: true
        rate_limit:
          unit: Minute
          requests_per_unit: 60
  - key: role
    value: staff
    rate_limit:
      unlimited: true
      replaces:
        - name: per address
