{{- if and (include "multiccm.enabledShards" .) (or .Values.metrics.serviceMonitor.enabled .Values.metrics.prometheusRule.enabled) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "multiccm.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "multiccm.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A replica with an invalid configuration is not ready, and its metrics say so.
  publishNotReadyAddresses: true
  selector:
    {{- include "multiccm.selectorLabels" . | nindent 4 }}
  ports:
    # Prometheus dials the target port of each pod, never this number.
    - name: https
      port: 443
      targetPort: https
{{- end }}
