# OpenShift with platform: External. Give it beside a file with the providers.
openshift:
  enabled: true
args:
  # OpenShift's own timings, which outlast a restart of the API server.
  leader-elect-lease-duration: 137s
  leader-elect-renew-deadline: 107s
  leader-elect-retry-period: 26s
