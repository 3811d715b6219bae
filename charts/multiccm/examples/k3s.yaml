# k3s. Give it beside a file with the providers.
# Every server answers on its own loopback address, before the network plugin runs.
apiServer:
  host: 127.0.0.1
  port: 6443
replicas: 1 # Set 2 if there are several servers.
