version: 1
identify: {paths: loose}
parts:
  payments: {match: {service: payments}}
  search:
    match: [{path: /Search/*}, {host: search.example.com}]
    share: 12%
limits:
  - {name: everyone, per: ip, rate: 100/s}
