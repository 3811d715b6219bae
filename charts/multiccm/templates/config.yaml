{{- /* Secrets, since a stock CCM's file may hold a password. */ -}}
{{- range $name, $shard := include "multiccm.shards" . | fromJson }}
{{- if $shard.text }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "multiccm.fullname" $ }}.{{ $name }}.config
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "multiccm.labels" $ | nindent 4 }}
data:
  cloud.conf: {{ b64enc $shard.text | quote }}
{{- end }}
{{- end }}
