# A provider that your own build hosts as the type "hcloud", and that takes its token from a variable.
image:
  repository: registry.example.com/multiccm-hcloud
providers:
  hcloud:
    credentials:
      ambient: true
env:
  HCLOUD_TOKEN:
    valueFrom:
      secretKeyRef: {name: hcloud, key: token}
