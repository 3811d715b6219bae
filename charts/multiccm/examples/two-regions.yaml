# A shard for each region. Both start from the pod's IRSA role; the second assumes a role in another account.
providers:
  aws-east:
    enabled: true
    config:
      Global:
        Region: us-east-1
        KubernetesClusterID: prod
    credentials:
      ambient: true
  aws-west:
    enabled: true
    config:
      Global:
        Region: us-west-2
        KubernetesClusterID: prod
        VPC: vpc-0123456789abcdef0
        RoleARN: arn:aws:iam::222222222222:role/multiccm
    credentials:
      ambient: true
serviceAccount:
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111111111111:role/multiccm
args:
  default-load-balancer: aws-east
