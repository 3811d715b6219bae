# Nodes on Azure and on GCE, with routes on Azure and load balancers through its own CCM.
providers:
  azure:
    config:
      subscriptionId: 00000000-0000-0000-0000-000000000000
      resourceGroup: cluster
      location: westeurope
      routeTableName: nodes
      vnetName: cluster
      subnetName: nodes
      securityGroupName: nodes
      loadBalancerSku: standard
      useManagedIdentityExtension: true
    outOfServiceTaint: true
    podCIDRs: [10.244.0.0/17]
    stockCCM:
      image: registry.example.com/azure-cloud-controller-manager:v1.37.6
  gce:
    config:
      global:
        project-id: example
        local-zone: europe-west1-b
        multizone: true
        network-name: cluster
    credentials:
      secretName: gce-key
    podCIDRs: [10.244.128.0/17]
args:
  cluster-cidr: 10.244.0.0/16
  default-load-balancer: azure
