# Each release holds one cloud's credentials, and is upgraded by itself:
#   helm install multiccm-vsphere CHART -n kube-system -f release-per-shard.yaml --set providers.vsphere.enabled=true
#   helm install multiccm-aws     CHART -n kube-system -f release-per-shard.yaml --set providers.aws.enabled=true
providers:
  vsphere:
    enabled: false
    config:
      global:
        server: vcenter.example.com
    credentials:
      secretName: vsphere-credentials
  aws:
    enabled: false
    config:
      Global:
        Region: us-east-1
        KubernetesClusterID: prod
        VPC: vpc-0123456789abcdef0
    credentials:
      secretName: aws-credentials
args:
  # A shard that is alone in its release would otherwise offer to serve Services without a class.
  default-load-balancer: none
