# Takes over from the stock vSphere CPI, with its file and its Secret. Install it in the CPI's namespace.
providers:
  vsphere:
    enabled: true
    replaceLease: cloud-controller-manager
    configFrom:
      configMapKeyRef:
        name: vsphere-cloud-config
        key: vsphere.conf
    credentials:
      namedSecrets:
        - namespace: kube-system
          name: vsphere-cloud-secret
