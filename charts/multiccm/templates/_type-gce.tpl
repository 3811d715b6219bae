{{/* See "multiccm.shards". gce.conf is in the same dialect of INI as the file of AWS. */}}
{{- define "multiccm.type.gce" -}}
{{- $_ := set . "loadBalancers" false -}}
{{- $global := dig "global" dict (default dict .values.config) -}}
{{- if .values.credentials.secretName -}}
  {{- $file := print .directory "/credentials/key.json" -}}
  {{- $_ := set . "secretKey" (dict "pattern" "^key\\.json$" "description" "\"key.json\", the file of a service account's key or of a workload identity") -}}
  {{- $_ := set .stockEnv "GOOGLE_APPLICATION_CREDENTIALS" $file -}}
  {{- if or .values.rawConfig .values.configFrom -}}
    {{- include "multiccm.pointAtCredentials" (dict "shard" . "path" $file "variable" "GOOGLE_APPLICATION_CREDENTIALS" "key" "credentials-file") -}}
  {{- else -}}
    {{- $global = merge $global (dict "credentials-file" $file "token-url" "nil") -}}
  {{- end -}}
{{- end -}}
{{- if get $global "credentials-file" }}{{ $_ := set . "hasCredentials" true }}{{ end -}}
{{- if $global }}{{ $_ := set . "text" (print "[global]\n" (include "multiccm.aws.keys" $global)) }}{{ end -}}
{{- end -}}
