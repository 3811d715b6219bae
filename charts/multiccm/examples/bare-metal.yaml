# A cluster on vSphere, with a rack of servers beside it. Each site has its own range of podCIDRs.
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
    podCIDRs: [10.244.0.0/17]
  static:
    enabled: true
    config:
      machines:
        - name: gpu-1
          zone: rack-2
          addresses: [192.0.2.12]
          bmc:
            url: https://gpu-1-bmc.example.com/redfish/v1/Systems/1
            credentialsFile: rack-2
            caFile: ca.crt
        - name: edge-*
          zone: edge
    credentials:
      secretName: bmc-credentials
    podCIDRs: [10.244.128.0/17]
    outOfServiceTaint: true
