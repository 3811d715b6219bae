# Two vCenters, and a third that the global section implies.
global:
  server: vc0.test
  port: 8443
  user: global-user
  password: global-password
  insecureFlag: false
  datacenters:
    - dc1
    - dc2
  soapRoundtripCount: 5
  apiDisable: true
  apiBinding: ":43001"
vcenter:
  east:
    server: vc1.test
    user: east-user
    ipFamily:
      - ipv6
      - ipv4
  fd00::1:
    server: fd00::1
    port: 443
    password: "own password"
    insecureFlag: true
    datacenters:
      - dc3
labels:
  zone: k8s-zone
  region: k8s-region
nodes:
  internalNetworkSubnetCidr: 10.0.0.0/8,fd00::/64
  externalNetworkSubnetCidr: 192.0.2.0/24
  excludeInternalNetworkSubnetCidr: 10.9.0.0/16
  excludeExternalNetworkSubnetCidr: 192.0.2.9/32
  internalVmNetworkName: Private Network
  externalVmNetworkName: Public
