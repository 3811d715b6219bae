# A cluster on OCI, with the hosts' instance principal.
providers:
  oci:
    config:
      useInstancePrincipals: true
      compartment: ocid1.compartment.oc1..example
      vcn: ocid1.vcn.oc1.phx.example
