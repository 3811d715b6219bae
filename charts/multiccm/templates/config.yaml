{{- /* Secrets, since a stock CCM's file may hold a password. */ -}}
{{- include "multiccm.fileSecrets" (dict "root" . "suffix" "config") }}
