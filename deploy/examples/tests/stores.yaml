# varco policy test deploy/examples/stores.yaml deploy/examples/tests/stores.yaml
tests:
  - name: a fixed window starts at a key's first hit, and has the caller's rate
    attributes: {store: fixed-window, store_key: ada}
    checks:
      - {after: 50s, times: 3, rates: {store-fixed-window: 3/60s}, expect: allowed}
      - {after: 20s, rates: {store-fixed-window: 3/60s}, expect: denied, retry_after: 40s}
      - {after: 40s, times: 3, rates: {store-fixed-window: 3/60s}, expect: allowed}

  - name: a moving window gives back one hit at a time
    attributes: {store: moving-window, store_key: ada}
    checks:
      - {times: 2, every: 30s, rates: {store-moving-window: 2/60s}, expect: allowed}
      - {after: 30s, rates: {store-moving-window: 2/60s}, expect: allowed}
      - {rates: {store-moving-window: 2/60s}, expect: denied, retry_after: 30s}

  - name: a sliding window counter counts each key by itself
    attributes: {store: sliding-window-counter, store_key: ada}
    checks:
      - {times: 2, rates: {store-sliding-window-counter: 2/60s}, expect: allowed}
      - {rates: {store-sliding-window-counter: 2/60s}, expect: denied}
      - {attributes: {store_key: bob}, rates: {store-sliding-window-counter: 2/60s}, expect: allowed}
