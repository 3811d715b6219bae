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
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        # Each replica signs a certificate for itself when it starts.
        insecureSkipVerify: true
{{- end }}
