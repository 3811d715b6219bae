apiVersion: v2
name: multiccm
description: A cloud controller manager for clusters whose nodes come from several places
type: application
version: 0.2.0
appVersion: v0.2.0
kubeVersion: ">=1.27.0-0"
keywords: [cloud-controller-manager, hybrid, aws, vsphere]
sources:
  - https://github.com/multiccm/multiccm
