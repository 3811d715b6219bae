{{/* See "multiccm.shards". An API key is part of the file, so the file is the Secret. */}}
{{- define "multiccm.type.oci" -}}
{{- $_ := set . "loadBalancers" false -}}
{{- if not (or .values.config .values.rawConfig .values.configFrom) -}}
  {{- fail (printf "%s has no file: give config, rawConfig or configFrom" .path) -}}
{{- end -}}
{{- if .values.credentials.secretName -}}
  {{- fail (printf "%s.credentials.secretName: OCI's key is in its file, so name that Secret in configFrom.secretKeyRef" .path) -}}
{{- end -}}
{{- if dig "secretKeyRef" "" (default dict .values.configFrom) }}{{ $_ := set . "hasCredentials" true }}{{ end -}}
{{- with $config := .values.config -}}
  {{- if or .useInstancePrincipals .useWorkloadIdentity (dig "auth" "key" "" $config) }}{{ $_ := set $ "hasCredentials" true }}{{ end -}}
  {{- $_ := set $ "text" (print (toYaml $config) "\n") -}}
{{- end -}}
{{- end -}}

{{/* For the guard: how a providerID without "oci://" begins. */}}
{{- define "multiccm.barePrefixes.oci" }}ocid1.{{ end -}}
