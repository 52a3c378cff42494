# Three nodes, built from source: `docker compose up`. See docs/faults.md.
#
# Checks need no token, so the API is published on 127.0.0.1 alone. Administration does:
#   docker compose exec a varco status
#   docker compose cp a:/run/varco/admin-token .    # for --admin-token-file on the host
#
# `docker compose --profile monitoring up` adds Prometheus and Grafana. See docs/monitoring.md.
# `docker compose --profile regions up` adds three regions of one node. See docs/regions.md.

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

x-region: &region
  <<: *node
  profiles: [regions]

x-region-settings: &region-settings
  <<: *settings
  VARCO_NAME: a
  VARCO_BOOTSTRAP: a
  VARCO_JOIN: milano,roma,napoli
  VARCO_POLICY: /etc/varco/regions.yaml

x-monitoring: &monitoring
  profiles: [monitoring]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: on-failure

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

  milano:
    <<: *region
    environment: {<<: *region-settings, VARCO_REGION: milano}
    ports: ["127.0.0.1:8441:8429", "127.0.0.1:9441:9429"]
    volumes: ["milano:/var/lib/varco", "secret:/run/varco:ro", "./deploy/compose:/etc/varco:ro"]

  roma:
    <<: *region
    environment: {<<: *region-settings, VARCO_REGION: roma}
    ports: ["127.0.0.1:8442:8429", "127.0.0.1:9442:9429"]
    volumes: ["roma:/var/lib/varco", "secret:/run/varco:ro", "./deploy/compose:/etc/varco:ro"]

  napoli:
    <<: *region
    environment: {<<: *region-settings, VARCO_REGION: napoli}
    ports: ["127.0.0.1:8443:8429", "127.0.0.1:9443:9429"]
    volumes: ["napoli:/var/lib/varco", "secret:/run/varco:ro", "./deploy/compose:/etc/varco:ro"]

  prometheus:
    <<: *monitoring
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["prometheus:/prometheus", "./deploy/prometheus:/etc/prometheus:ro"]

  # Anyone who reaches it may look, and there is no account to sign in to.
  grafana:
    <<: *monitoring
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/varco.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes: ["./deploy/grafana/provisioning:/etc/grafana/provisioning:ro", "./deploy/grafana/dashboards:/etc/grafana/dashboards:ro"]

volumes:
  prometheus:
  secret:
  a:
  b:
  c:
  milano:
  roma:
  napoli:
