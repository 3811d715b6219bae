{{/* See "multiccm.shards". */}}
{{- define "multiccm.type.vsphere" -}}
{{- $config := .values.config -}}
{{- $balances := or .values.configFrom (regexMatch "(?i)loadbalancer" .text) (dig "loadBalancer" "" (default dict $config)) -}}
{{- $_ := set . "loadBalancers" (not (empty $balances)) -}}
{{- if not (or $config .values.rawConfig .values.configFrom) -}}
  {{- fail (printf "%s names no vCenter: give config, rawConfig or configFrom" .path) -}}
{{- end -}}
{{- if .values.credentials.secretName -}}
  {{- $directory := print .directory "/credentials" -}}
  {{- $_ := set . "secretKey" (dict "pattern" "\\.password$|^password_|\\.vc-session-manager-url$" "description" "such as SERVER.password") -}}
  {{- if $config -}}
    {{- $config = merge $config (dict "global" (dict "secretsDirectory" $directory)) -}}
  {{- else -}}
    {{- include "multiccm.pointAtCredentials" (dict "shard" . "path" $directory "variable" "VSPHERE_SECRETS_DIRECTORY" "key" "secretsDirectory") -}}
  {{- end -}}
{{- end -}}

{{- if $config -}}
  {{- $global := default dict $config.global -}}
  {{- $entries := default dict $config.vcenter | values -}}
  {{- if not (or $entries $global.server) -}}
    {{- fail (printf "%s.config names no vCenter: set global.server, or add an entry to vcenter" .path) -}}
  {{- end -}}
  {{- $eachHasLogin := not (empty $entries) -}}
  {{- range $entries -}}
    {{- if not (or .password .secretName) }}{{ $eachHasLogin = false }}{{ end -}}
  {{- end -}}
  {{- if or $eachHasLogin $global.password $global.secretName $global.secretsDirectory -}}
    {{- $_ := set . "hasCredentials" true -}}
  {{- end -}}
  {{- range concat $entries (list $global (default dict $config.nsxt)) -}}
    {{- if .secretName -}}
      {{- $_ := set $ "namedSecrets" (append $.namedSecrets (dict "namespace" .secretNamespace "name" .secretName)) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set . "text" (print (toYaml $config) "\n") -}}
{{- end -}}
{{- end -}}
