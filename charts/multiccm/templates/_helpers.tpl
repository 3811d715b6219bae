{{/* The name of what the release creates in its own namespace. */}}
{{- define "multiccm.fullname" -}}
{{- .Values.fullnameOverride | default (contains "multiccm" .Release.Name | ternary .Release.Name (print "multiccm-" .Release.Name)) -}}
{{- end -}}

{{- define "multiccm.serviceAccountName" -}}
{{- .Values.serviceAccount.name | default (include "multiccm.fullname" .) -}}
{{- end -}}

{{/*
Takes the root and the path of a switch that is on by default. Gives "true" or nothing.
The key may be absent, since `helm upgrade --reuse-values` brings an older chart's defaults.
*/}}
{{- define "multiccm.isOn" -}}
{{- $value := (first .).Values -}}
{{- range rest . }}{{ $value = index (default dict $value) . }}{{ end -}}
{{- if or $value (kindIs "invalid" $value) }}true{{ end -}}
{{- end -}}

{{/* The name of what it creates elsewhere. A namespace has no dot, so two releases never share one. */}}
{{- define "multiccm.globalName" -}}
{{ include "multiccm.fullname" . }}.{{ .Release.Namespace }}
{{- end -}}

{{- define "multiccm.selectorLabels" -}}
app.kubernetes.io/name: multiccm
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "multiccm.labels" -}}
{{ include "multiccm.selectorLabels" . }}
app.kubernetes.io/version: {{ include "multiccm.labelValue" .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ include "multiccm.labelValue" (print .Chart.Name "-" .Chart.Version) }}
{{- $own := list "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/version" "app.kubernetes.io/managed-by" "helm.sh/chart" }}
{{- range $key, $value := .Values.commonLabels }}
{{- if not (has $key $own) }}
{{ quote $key }}: {{ quote $value }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "multiccm.labelValue" -}}
{{- regexReplaceAll "[-._]+$" (replace "+" "_" . | trunc 63) "" | quote -}}
{{- end -}}

{{/* The enabled shards, separated by commas. Empty if the release is the guard alone, or is disabled. */}}
{{- define "multiccm.enabledShards" -}}
{{- $names := list -}}
{{- range $name, $shard := .Values.providers -}}
  {{- if and (kindIs "map" $shard) (dig "enabled" true $shard) -}}
    {{- $names = append $names $name -}}
  {{- end -}}
{{- end -}}
{{- if include "multiccm.isOn" (list . "enabled") }}{{ join "," $names }}{{ end -}}
{{- end -}}

{{/* Releases on the hosts' network need different ports. Changing this formula would move them. */}}
{{- define "multiccm.port" -}}
{{- $name := include "multiccm.globalName" . -}}
{{- if .Values.port -}}
  {{- int .Values.port -}}
{{- else if eq $name "multiccm.kube-system" -}}
  10268
{{- else -}}
  {{- add 11300 (mod (sha256sum $name | adler32sum | atoi) 700) -}}
{{- end -}}
{{- end -}}

{{/*
Includes a template that need not exist, so that a backend's _type-TYPE.tpl is listed
nowhere. Takes the root context, the template's name and its argument. An empty
"block" defines the template only if nothing else has.
*/}}
{{- define "multiccm.includeIfDefined" -}}
{{- $context := dict "Template" (index . 0).Template "argument" (index . 2) -}}
{{- tpl (printf "{{ block %q .argument }}{{ end }}" (index . 1)) $context -}}
{{- end -}}

{{/* A scalar as text. toString would write a million as 1e+06. */}}
{{- define "multiccm.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end -}}
{{- end -}}

{{/*
A scalar as the YAML of an argument or a variable that arrives unchanged. The kubelet
expands $(NAME) and halves $$, and Helm drops the text "<no value>" from what it renders.
*/}}
{{- define "multiccm.literal" -}}
{{- include "multiccm.text" . | replace "$" "$$" | quote | replace "<" "\\x3c" -}}
{{- end -}}
