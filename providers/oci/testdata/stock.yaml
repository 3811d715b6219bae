useInstancePrincipals: true
auth:
  region: us-ashburn-1
  compartment: ocid1.compartment.oc1..cluster
regionKey: iad
vcn: ocid1.vcn.oc1.iad.cluster
loadBalancer:
  subnet1: ocid1.subnet.oc1.iad.public
  securityListManagementMode: Frontend
  securityLists:
    ocid1.subnet.oc1.iad.public: ocid1.securitylist.oc1.iad.public
rateLimiter:
  rateLimitQPSRead: 12.5
  rateLimitBucketRead: 7
  rateLimitQPSWrite: 20.0
  rateLimitBucketWrite: 5
metrics:
  namespace: ccm
tags:
  common:
    freeform:
      team: platform
