# Three nodes, built from source: `docker compose up`. See docs/faults.md.
#
# Checks need no token, so the API is published on 127.0.0.1 alone. Administration does:
#   docker compose exec a varco status
#   docker compose cp a:/run/varco/admin-token .    # for --admin-token-file on the host

x-varco: &varco
  build: .
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *varco
  depends_on:
    keygen: {condition: service_completed_successfully}
  # A node that was drained exits with 0, and must stay away.
  restart: on-failure
  stop_grace_period: 30s

x-settings: &settings
  VARCO_JOIN: a,b,c
  VARCO_BOOTSTRAP: a,b,c
  VARCO_SECRET_FILE: /run/varco/secret
  VARCO_ADMIN_TOKEN_FILE: /run/varco/admin-token
  VARCO_POLICY: /etc/varco/policy.yaml
  VARCO_WATCH_POLICY: "true"

services:
  # Makes the cluster's secret and the admin token on the first start, and ends.
  keygen:
    <<: *varco
    command: [keygen, --if-missing, /run/varco/secret, /run/varco/admin-token]
    network_mode: none
    healthcheck: {disable: true}
    volumes: ["secret:/run/varco"]

  a:
    <<: *node
    environment: {<<: *settings, VARCO_NAME: a}
    ports: ["127.0.0.1:8429:8429", "127.0.0.1:9429:9429"]
    volumes: ["a:/var/lib/varco", "secret:/run/varco:ro", "./deploy/compose:/etc/varco:ro"]

  b:
    <<: *node
    environment: {<<: *settings, VARCO_NAME: b}
    ports: ["127.0.0.1:8430:8429", "127.0.0.1:9430:9429"]
    volumes: ["b:/var/lib/varco", "secret:/run/varco:ro", "./deploy/compose:/etc/varco:ro"]

  c:
    <<: *node
    environment: {<<: *settings, VARCO_NAME: c}
    ports: ["127.0.0.1:8431:8429", "127.0.0.1:9431:9429"]
    volumes: ["c:/var/lib/varco", "secret:/run/varco:ro", "./deploy/compose:/etc/varco:ro"]

volumes:
  secret:
  a:
  b:
  c:
