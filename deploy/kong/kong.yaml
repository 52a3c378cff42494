# A service behind Varco, for Kong without a database.
_format_version: "3.0"

services:
  - name: app
    url: http://127.0.0.1:3000
    routes:
      - name: app
        paths: [/]

plugins:
  - name: varco
    config:
      nodes: ["127.0.0.11:8429", "127.0.0.12:8429", "127.0.0.13:8429"]
