# What cannot stand beside the keys of every-key.yaml.
limits: []
identify:
  trusted_proxies: []
  jwt: {key_file: /etc/varco/secret, algorithms: HS256, claims: {user: sub}}
forward_auth: {max_delay: 0s}
