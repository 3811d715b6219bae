# RKE2. Give it beside a file with the providers.
# Every control-plane server answers on its own loopback address, before the network plugin runs.
apiServer:
  host: 127.0.0.1
  port: 6443
