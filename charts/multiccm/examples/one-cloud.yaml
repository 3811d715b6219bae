# A cluster on EC2. The region, the cluster's ID and the credentials are those of the control-plane hosts.
providers:
  aws:
    enabled: true
    soleOwner: true
    credentials:
      ambient: true
args:
  cluster-cidr: 10.244.0.0/16 # Leave it out if the network plugin needs no VPC routes.
