# A control plane on vSphere, and more Nodes on EC2.
providers:
  vsphere:
    enabled: true
    config:
      vcenter:
        main:
          server: vcenter.example.com
          datacenters: [dc1]
    credentials:
      secretName: vsphere-credentials
  aws:
    enabled: true
    config:
      Global:
        Region: us-east-1
        KubernetesClusterID: prod
        VPC: vpc-0123456789abcdef0
    credentials:
      secretName: aws-credentials
