# -- `false` renders nothing. A parent chart can name it as the `condition` of this one.
enabled: true

# -- The name of the Deployment and its companions. By default it follows from the release's name.
fullnameOverride: ""

# -- More labels for every object.
commonLabels: {}

# -- The shards, each named `TYPE` or `TYPE-SUFFIX`, such as `vsphere` or `aws-east`.
# At least one must be enabled, unless the guard is.
providers: {}
#  SHARD:
#    # -- Whether this release runs the shard.
#    enabled: true
#    # -- The shard's configuration file as values, for a built-in type: the sections and keys of the stock
#    # CCM's file, or of the list of `static`. Give at most one of `config`, `rawConfig` and `configFrom`.
#    config: {}
#    # -- The file as text, for any type. Like `config`, it is stored in a Secret.
#    rawConfig: ""
#    # -- The file in an object of the release's namespace: `configMapKeyRef` or `secretKeyRef`,
#    # with `name` and `key`.
#    configFrom: {}
#    credentials:
#      # -- A Secret in the release's namespace, mounted at `/etc/multiccm/SHARD/credentials`.
#      secretName: ""
#      # -- Secrets that the file names, each with `namespace` and `name`. The pods may read
#      # these through the API. Those named in `config` need not be listed.
#      namedSecrets: []
#      # -- The shard needs no Secret: it uses IRSA, Pod Identity, the host's role, `env`,
#      # or a login in its file.
#      ambient: false
#    # -- Narrows the shard to matching Nodes: a label selector such as `pool=edge,tier!=test`.
#    nodeSelector: ""
#    # -- A stock CCM's Lease in `leaseNamespace`. The shard acts only while it holds that too.
#    replaceLease: ""
#    # -- Nobody else has Nodes of this type, so the shard may delete those that died before it saw them.
#    soleOwner: false
#    # -- A Node whose machine is powered off gets the out-of-service taint, so that its stateful pods move.
#    outOfServiceTaint: false
#    # -- The range from which the shard's Nodes get their podCIDRs, or one of each IP family.
#    podCIDRs: []
#    stockCCM:
#      # -- The image of a vendor's own CCM, to run for this shard. Init containers copy the program out of it.
#      image: ""
#      # -- The program's path in that image. It is known for `aws`, `azure`, `gce`, `hcloud`, `oci` and `openstack`.
#      path: ""
#      # -- Its flags. `--cloud-provider` is by default the shard's type, and `--cloud-config` the shard's file.
#      args: []
#      # -- Its environment variables. It gets none of the release's `env`.
#      env: {}
#      # -- More of them, each from a key of `credentials.secretName`.
#      envFromSecret: {}
#      # -- The schemes of its providerIDs, for a shard of no built-in type.
#      schemes: []
#      # -- Whether it has load balancers.
#      loadBalancers: true

# -- More flags, by name without dashes, such as `cluster-cidr: 10.244.0.0/16`. A list repeats
# the flag, and `null` drops it. The rights follow `controllers`, `node-deletion`, `leader-elect` and `dry-run`.
args: {}

# -- Environment variables by name: text, or a `valueFrom`. `null` drops one.
env: {}

# -- The namespace of all Leases. Every release in a cluster needs the same one.
leaseNamespace: kube-system

# -- Fail if a Secret or ConfigMap that a shard refers to is absent or lacks its key.
# `helm template` has no cluster to ask, and never checks.
verifyReferences: true

hooks:
  # -- Before an upgrade changes anything, a Job tries the new image, flags, files and credentials.
  preUpgrade: true
  # -- Before an uninstall takes their rights away, a Job stops the pods, so that they release their Leases.
  preDelete: true

guard:
  # -- Keep each stock CCM that runs in the cluster away from the Nodes of shards of other types.
  # Helm looks for them at each install and upgrade, and must be allowed to list all DaemonSets and Deployments.
  detect: true
  # -- Keep the stock CCMs below away from other providers' Nodes and from every shard's.
  # It needs Kubernetes 1.30.
  enabled: false
  # -- The stock CCMs, each named for its providerID scheme, such as `aws` or `hcloud`.
  stockCCMs: {}
#    SCHEME:
#      # -- Its names at the API server, such as `system:serviceaccount:kube-system:cloud-controller-manager`.
#      users: []
#      # -- How its Nodes' providerIDs begin. By default `SCHEME://`, and the bare forms of `aws` and `oci`.
#      providerIDPrefixes: []

image:
  # -- Where you have pushed the image.
  repository: multiccm
  # -- By default the chart's `appVersion`. It may end in `@sha256:DIGEST`.
  tag: ""
  # -- `Always`, `IfNotPresent` or `Never`.
  pullPolicy: IfNotPresent
  # -- Names of Secrets to pull with.
  pullSecrets: []

# -- Replicas run on different hosts. Two or more get a disruption budget.
replicas: 2

# -- Use the host's network and DNS, which work before the network plugin does.
hostNetwork: true

# -- The pods' DNS policy. By default `Default` on the host's network, and otherwise `ClusterFirst`.
dnsPolicy: ""

# -- The port of probes and metrics. 0 means 10268 for the release `multiccm` in `kube-system`, and
# otherwise one from 11300 to 11999 that follows from the release's name and namespace.
port: 0

apiServer:
  # -- The API server's host name or IP address, for when the Service `kubernetes` does not work yet.
  host: ""
  # -- Its port.
  port: 6443

openshift:
  # -- Read the API server's address from the host's `/etc/kubernetes/apiserver-url.env`.
  enabled: false
  # -- The SecurityContextConstraints that the pods may use, or `""` for none.
  scc: privileged
  # -- Include the release's Namespace, at run level 0. It is for `helm template` at install time.
  createNamespace: false

rbac:
  # -- Create the roles and their bindings.
  create: true

serviceAccount:
  # -- Create the pods' ServiceAccount.
  create: true
  # -- Its name, by default the Deployment's.
  name: ""
  # -- Annotations, such as IRSA's `eks.amazonaws.com/role-arn`.
  annotations: {}

metrics:
  serviceMonitor:
    # -- Create a ServiceMonitor for the Prometheus Operator.
    enabled: false
    # -- How often to scrape.
    interval: 30s
    # -- Labels by which Prometheus selects the ServiceMonitor.
    labels: {}
  prometheusRule:
    # -- Create a PrometheusRule with the alerts.
    enabled: false
    # -- Labels by which Prometheus selects the PrometheusRule.
    labels: {}

# -- The container's requests and limits.
resources:
  requests:
    cpu: 100m
    memory: 128Mi

# -- The pods' priority class.
priorityClassName: system-cluster-critical

# -- Run only on control-plane Nodes, unless `affinity` has a `nodeAffinity` of its own.
controlPlaneOnly: true

# -- Labels of the Nodes that the pods may run on.
nodeSelector: {}

# -- The pods' affinity. Each of its three kinds replaces the chart's own.
affinity: {}

# -- Tolerations beside those that a cluster needs to bootstrap.
tolerations: []

# -- More labels for the pods.
podLabels: {}

# -- Annotations for the pods.
podAnnotations: {}

# -- More volumes, such as a ConfigMap with a vCenter's CA.
extraVolumes: []

# -- Where to mount them. A file mounted with `subPath` is never reloaded.
extraVolumeMounts: []
