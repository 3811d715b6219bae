{{/* See "multiccm.shards". */}}
{{- define "multiccm.type.aws" -}}
{{- $config := default dict .values.config -}}
{{- $global := default dict $config.Global -}}
{{- if .values.credentials.secretName -}}
  {{- $file := print .directory "/credentials/credentials" -}}
  {{- $_ := set . "secretKey" (dict "pattern" "^credentials$" "description" "\"credentials\", an AWS shared credentials file") -}}
  {{- $_ := set .stockEnv "AWS_SHARED_CREDENTIALS_FILE" $file -}}
  {{- if or .values.rawConfig .values.configFrom -}}
    {{- include "multiccm.pointAtCredentials" (dict "shard" . "path" $file "variable" "AWS_SHARED_CREDENTIALS_FILE" "key" "CredentialsFile") -}}
  {{- else -}}
    {{- $global = merge $global (dict "CredentialsFile" $file) -}}
  {{- end -}}
{{- end -}}
{{- if $global.CredentialsFile }}{{ $_ := set . "hasCredentials" true }}{{ end -}}

{{- if or $global $config -}}
  {{- $text := print "[Global]\n" (include "multiccm.aws.keys" $global) -}}
  {{- range $label, $section := $config.ServiceOverride -}}
    {{- $text = printf "%s\n[ServiceOverride %s]\n%s" $text (include "multiccm.aws.quote" $label) (include "multiccm.aws.keys" $section) -}}
  {{- end -}}
  {{- $_ := set . "text" $text -}}
{{- end -}}
{{- end -}}

{{/* For the guard: how a providerID without "aws://" begins, separated by spaces. */}}
{{- define "multiccm.barePrefixes.aws" }}i- /{{ end -}}

{{/* The lines of an INI section. A list repeats its key. */}}
{{- define "multiccm.aws.keys" -}}
{{- range $key, $value := . -}}
  {{- range kindIs "slice" $value | ternary $value (list $value) -}}
    {{- printf "%s = %s\n" $key (include "multiccm.aws.quote" .) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The dialect has these four escapes and no others. */}}
{{- define "multiccm.aws.quote" -}}
"{{ include "multiccm.text" . | replace "\\" "\\\\" | replace "\"" "\\\"" | replace "\n" "\\n" | replace "\t" "\\t" }}"
{{- end -}}
