# varco policy test deploy/examples/shop.yaml deploy/examples/tests/shop.yaml
start: 2027-11-23T12:00:00+01:00 # a Tuesday
tests:
  - name: a visitor gets a burst of 100, and then 20 a second
    attributes: {path: /api/cart, ip: 203.0.113.7}
    checks:
      - {times: 100, expect: allowed}
      - {expect: denied, retry_after: 50ms, message: You are browsing very fast. Please wait a moment.}
      - {attributes: {path: /API/cart/}, expect: denied}
      - {attributes: {path: /about}, expect: allowed, meets: []}
      - {attributes: {ip: 203.0.113.8}, expect: allowed}

  - name: the first variant that fits wins
    attributes: {path: /api/cart, user: ada, tier: standard}
    checks:
      - {attributes: {country: IT, eu: true}, expect: allowed, variant: {shop: italy}}
      - {attributes: {country: FR, eu: true}, expect: allowed, variant: {shop: eu}}
      - {attributes: {tier: vip, country: IT}, expect: allowed, variant: {shop: vip}}

  - name: Black Friday refills two and a half times as fast
    start: 2027-11-26T09:00:00+01:00
    attributes: {path: /api/cart, ip: 203.0.113.7}
    checks:
      - {times: 100, expect: allowed}
      - {after: 1s, times: 50, expect: allowed}
      - {expect: denied, retry_after: 20ms}
