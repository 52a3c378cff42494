# The keys of money, and the keys whose numbers they make money.
limits:
  - name: budget
    per: tenant
    algorithm: fixed_window
    currency: USD
    rate: 50.00/month
    allowance: 0.05
    prices: {input_tokens: 3.00/1000000, output_tokens: 15.00/1000000, images: 0.04}
    variants: [{name: small, match: {model: small}, prices: {input_tokens: 0.15/1000000}}]
  - {name: sms, per: tenant, currency: EUR, rate: 2.50/hour, burst: 0.75, cost: 0.05}
