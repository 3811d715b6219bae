# Runs nothing. It keeps the stock vSphere CPI away from Nodes that are not vSphere's.
guard:
  enabled: true
  stockCCMs:
    vsphere:
      users:
        - system:serviceaccount:kube-system:cloud-controller-manager
        # With --use-service-account-credentials, it writes to Nodes as these.
        - system:serviceaccount:kube-system:node-controller
        - system:serviceaccount:kube-system:route-controller
