{{/* See "multiccm.shards". A client secret is part of the file, so the file is the Secret. */}}
{{- define "multiccm.type.azure" -}}
{{- $_ := set . "loadBalancers" false -}}
{{- if not (or .values.config .values.rawConfig .values.configFrom .values.credentials.namedSecrets) -}}
  {{- fail (printf "%s has no azure.json: give config, rawConfig or configFrom" .path) -}}
{{- end -}}
{{- if dig "secretKeyRef" "" (default dict .values.configFrom) }}{{ $_ := set . "hasCredentials" true }}{{ end -}}
{{- with $config := .values.config -}}
  {{- if or .useManagedIdentityExtension .useFederatedWorkloadIdentityExtension .aadClientSecret }}{{ $_ := set $ "hasCredentials" true }}{{ end -}}
  {{- $_ := set $ "text" (print (toPrettyJson $config) "\n") -}}
{{- end -}}
{{- end -}}
