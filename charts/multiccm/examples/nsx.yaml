# vSphere with routes and load balancers in NSX-T. The Secret nsx has the keys username and password.
providers:
  vsphere:
    credentials:
      secretName: vsphere-credentials
    config:
      global:
        server: vcenter.example.com
      nsxt:
        host: nsx.example.com
        secretName: nsx
        secretNamespace: kube-system
      route:
        routerPath: /infra/tier-1s/cluster
      loadBalancer:
        size: SMALL
        tier1GatewayPath: /infra/tier-1s/cluster
        ipPoolName: public
        tcpAppProfileName: default-tcp-lb-app-profile
        udpAppProfileName: default-udp-lb-app-profile
args:
  cluster-name: production
  cluster-cidr: 10.244.0.0/16
