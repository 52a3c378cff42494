# Scrapes the three nodes of docker-compose.yml. For your own, list their HTTP ports.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: varco
    static_configs:
      # The alerts and the dashboard tell regions apart by this label.
      - labels: {region: default}
        targets: ["a:8429", "b:8429", "c:8429"]
