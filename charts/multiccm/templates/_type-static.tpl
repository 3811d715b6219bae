{{/* See "multiccm.shards". Only a BMC needs credentials, and the file says which. */}}
{{- define "multiccm.type.static" -}}
{{- $_ := set . "loadBalancers" false -}}
{{- $_ := set . "deletesNodes" false -}}
{{- $_ := set . "hasCredentials" true -}}
{{- if not (or .values.config .values.rawConfig .values.configFrom) -}}
  {{- fail (printf "%s lists no machines: give config, rawConfig or configFrom" .path) -}}
{{- end -}}
{{- if .values.soleOwner -}}
  {{- fail (printf "%s.soleOwner: a shard of type static deletes no Node" .path) -}}
{{- end -}}

{{- with $config := .values.config -}}
  {{- /* A path that is not absolute is a key of credentials.secretName. */ -}}
  {{- $keys := list -}}
  {{- range $i, $machine := $config.machines -}}
    {{- range $field := list "credentialsFile" "caFile" -}}
      {{- $key := dig "bmc" $field "/" $machine -}}
      {{- if not (isAbs $key) -}}
        {{- if not $.values.credentials.secretName -}}
          {{- fail (printf "%s.config.machines[%d].bmc.%s names a key of a Secret, so set credentials.secretName" $.path $i $field) -}}
        {{- end -}}
        {{- $keys = append $keys $key -}}
        {{- $_ := set $machine.bmc $field (print $.directory "/credentials/" $key) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $ "secretKeys" (uniq $keys) -}}
  {{- $_ := set $ "text" (print (toYaml $config) "\n") -}}
{{- end -}}
{{- end -}}
