# A workload cluster of Cluster API. Give it beside a file with the providers.
apiServer:
  host: api.example.com # The Cluster's controlPlaneEndpoint.
  port: 6443
args:
  node-deletion: false # Cluster API deletes the Node of each Machine that it removes.
# The second control-plane Machine is made only once the first one's Node is initialised,
# so an installation that waited for a second replica would take that long too.
replicas: 1
