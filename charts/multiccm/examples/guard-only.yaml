# Runs nothing. It keeps the stock vSphere CPI away from Nodes that are not vSphere's.
guard:
  enabled: true
  stockCCMs:
    vsphere:
      users: [system:serviceaccount:kube-system:cloud-controller-manager]
