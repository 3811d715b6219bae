{{- if and (include "multiccm.enabledShards" .) (or .Values.metrics.serviceMonitor.enabled .Values.metrics.prometheusRule.enabled) }}
# Not bound, as the chart does not know the ServiceAccount of Prometheus.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "multiccm.globalName" . }}.metrics-reader
  labels:
    {{- include "multiccm.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- end }}
