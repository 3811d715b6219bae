{{- if and (include "multiccm.enabledShards" .) (include "multiccm.isOn" (list . "serviceAccount" "create")) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "multiccm.serviceAccountName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "multiccm.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
