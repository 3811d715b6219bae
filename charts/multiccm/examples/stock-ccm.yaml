# Oracle's CCM gives the OCI shard its load balancers, and Hetzner's is the whole of another shard.
providers:
  oci:
    enabled: true
    configFrom:
      secretKeyRef: {name: oci-cloud-controller-manager, key: cloud-provider.yaml}
    stockCCM:
      image: registry.example.com/oracle/cloud-provider-oci:v1.35.0
  hcloud:
    enabled: true
    credentials:
      secretName: hcloud
    stockCCM:
      image: registry.example.com/hetznercloud/hcloud-cloud-controller-manager:v1.28.0
      args: [--allow-untagged-cloud]
      env: {HCLOUD_METRICS_ENABLED: "false"}
      envFromSecret: {HCLOUD_TOKEN: token}
      schemes: [hcloud]
args:
  default-load-balancer: oci
