{{- if and (include "multiccm.enabledShards" .) (include "multiccm.isOn" (list . "rbac" "create")) (or .Values.metrics.serviceMonitor.enabled .Values.metrics.prometheusRule.enabled) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "multiccm.globalName" . }}.metrics-reader
  labels:
    {{- include "multiccm.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "multiccm.globalName" . }}.metrics-reader
  labels:
    {{- include "multiccm.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "multiccm.globalName" . }}.metrics-reader
subjects:
  - kind: ServiceAccount
    name: {{ include "multiccm.fullname" . }}.metrics-reader
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- end }}
