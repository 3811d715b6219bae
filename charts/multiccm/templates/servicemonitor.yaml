{{- if and (include "multiccm.enabledShards" .) .Values.metrics.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "multiccm.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "multiccm.labels" . | fromYaml) (.Values.metrics.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "multiccm.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      {{- with .Values.metrics.serviceMonitor.interval }}
      interval: {{ . | quote }}
      {{- end }}
      # Otherwise the operator's endpoint label, the port's name, displaces ours.
      honorLabels: true
      # Each replica signs a certificate for itself when it starts, so it cannot be verified.
      # It therefore gets a token that allows nothing but this scrape.
      authorization:
        credentials:
          name: {{ include "multiccm.fullname" . }}.metrics-reader
          key: token
      tlsConfig:
        insecureSkipVerify: true
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "multiccm.fullname" . }}.metrics-reader
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "multiccm.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ include "multiccm.fullname" . }}.metrics-reader
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "multiccm.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ include "multiccm.fullname" . }}.metrics-reader
{{- end }}
