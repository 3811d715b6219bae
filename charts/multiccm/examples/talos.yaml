# Talos. Give it beside a file with the providers.
# KubePrism, on every machine, leads to a healthy API server.
apiServer:
  host: localhost
  port: 7445
