# Takes over from the stock vSphere CPI. `multiccm migrate` prints such values for your cluster.
# The two Secrets are the copies that it makes, as the CPI's own go when that is uninstalled.
providers:
  vsphere:
    enabled: true
    replaceLease: cloud-controller-manager
    configFrom:
      secretKeyRef:
        name: multiccm-vsphere-config
        key: cloud.conf
    credentials:
      namedSecrets:
        - namespace: kube-system
          name: multiccm-vsphere-vsphere-cloud-secret
args:
  cluster-name: production # It must be the CPI's, which is part of the names of its NSX-T objects.
