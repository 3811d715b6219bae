{{/*
Takes the root, and how the names of the Secrets with the shards' files end. Gives a pod's
volumes, mounts and initContainers, as a JSON object of lists. No mount has a subPath, so changes reach
the running process. A shard's volumes are optional: a deleted Secret should disable that
shard, and not keep the pod and its other shards from starting.
*/}}
{{- define "multiccm.storage" -}}
{{- $root := first . -}}
{{- $volumes := list -}}
{{- $mounts := list -}}
{{- range $name, $shard := include "multiccm.shards" $root | fromJson -}}
  {{- $sources := dict -}}
  {{- if $shard.text -}}
    {{- $secret := printf "%s.%s.%s" (include "multiccm.fullname" $root) $name (last $) -}}
    {{- $_ := set $sources "config" (dict "secret" (dict "secretName" $secret "optional" true)) -}}
  {{- end -}}
  {{- if $shard.stock -}}
    {{- $secret := printf "%s.%s.stock-%s" (include "multiccm.fullname" $root) $name (last $) -}}
    {{- $_ := set $sources "stock" (dict "secret" (dict "secretName" $secret "optional" true)) -}}
  {{- end -}}
  {{- range $source, $ref := $shard.values.configFrom -}}
    {{- $file := dict "optional" true "items" (list (dict "key" $ref.key "path" "cloud.conf")) -}}
    {{- if eq $source "secretKeyRef" -}}
      {{- $_ := set $sources "config" (dict "secret" (set $file "secretName" $ref.name)) -}}
    {{- else -}}
      {{- $_ := set $sources "config" (dict "configMap" (set $file "name" $ref.name)) -}}
    {{- end -}}
  {{- end -}}
  {{- with $shard.values.credentials.secretName -}}
    {{- /* An SDK passes over an absent file that only a variable names, and goes on to the host's role. */ -}}
    {{- $_ := set $sources "credentials" (dict "secret" (dict "secretName" . "optional" (and (empty $shard.env) (not $shard.stock)))) -}}
  {{- end -}}
  {{- range $purpose, $source := $sources -}}
    {{- $volume := print $name "-" $purpose -}}
    {{- $volumes = append $volumes (set $source "name" $volume) -}}
    {{- $mounts = append $mounts (dict "name" $volume "mountPath" (print $shard.directory "/" $purpose) "readOnly" true) -}}
  {{- end -}}
{{- end -}}
{{- $initContainers := include "multiccm.stockInitContainers" $root | fromJsonArray -}}
{{- if $initContainers -}}
  {{- $volumes = concat $volumes (list (dict "name" "stock-ccm" "emptyDir" dict) (dict "name" "tmp" "emptyDir" dict)) -}}
  {{- $mounts = concat $mounts (list (dict "name" "stock-ccm" "mountPath" "/opt/stock-ccm" "readOnly" true) (dict "name" "tmp" "mountPath" "/tmp")) -}}
{{- end -}}
{{- if and $root.Values.openshift.enabled (not $root.Values.apiServer.host) -}}
  {{- /* The directory, since the file may be absent. */ -}}
  {{- $volumes = append $volumes (dict "name" "host-etc-kubernetes" "hostPath" (dict "path" "/etc/kubernetes" "type" "Directory")) -}}
  {{- $mounts = append $mounts (dict "name" "host-etc-kubernetes" "mountPath" "/host/etc/kubernetes" "readOnly" true) -}}
{{- end -}}
{{- dict
  "initContainers" $initContainers
  "volumes" (concat $volumes (default list $root.Values.extraVolumes))
  "mounts" (concat $mounts (default list $root.Values.extraVolumeMounts))
  | toJson -}}
{{- end -}}

{{/* Takes root, the suffix of the names, and optionally the annotations of a hook. Gives the Secrets with the shards' files. */}}
{{- define "multiccm.fileSecrets" -}}
{{- range $name, $shard := include "multiccm.shards" .root | fromJson }}
{{- range $file := list (list "" "cloud.conf" $shard.text) (list "stock-" "stock-ccm.yaml" (dig "stock" "text" "" $shard)) }}
{{- if last $file }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "multiccm.fullname" $.root }}.{{ $name }}.{{ first $file }}{{ $.suffix }}
  namespace: {{ $.root.Release.Namespace | quote }}
  labels:
    {{- include "multiccm.labels" $.root | nindent 4 }}
  {{- with $.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
data:
  {{ index $file 1 }}: {{ last $file | b64enc | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}
