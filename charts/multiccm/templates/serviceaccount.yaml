{{- if include "multiccm.enabledShards" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "multiccm.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "multiccm.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
