{{- if and (include "multiccm.enabledShards" .) .Values.metrics.prometheusRule.enabled }}
{{- /* The Prometheus Operator names a job after its Service. */}}
{{- $release := printf "namespace=%q, job=%q" .Release.Namespace (include "multiccm.fullname" .) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "multiccm.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "multiccm.labels" . | fromYaml) (.Values.metrics.prometheusRule.labels | default dict) | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "alerts/rules.yaml" | replace `job="multiccm"` $release | fromYaml | toYaml | nindent 2 }}
{{- end }}
