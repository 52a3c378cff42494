apiVersion: 1
providers:
  - name: varco
    type: file
    options: {path: /etc/grafana/dashboards}
