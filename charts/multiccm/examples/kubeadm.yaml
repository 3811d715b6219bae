# kubeadm. Give it beside a file with the providers.
# The controlPlaneEndpoint answers before kube-proxy, or its replacement, runs.
apiServer:
  host: api.example.com
  port: 6443
