{{/*
The pod's volumes and mounts, as a JSON object of two lists. No mount has a subPath, so
changes reach the running process. A shard's volumes are optional: a deleted Secret
should disable that shard, and not keep the pod and its other shards from starting.
*/}}
{{- define "multiccm.storage" -}}
{{- $volumes := list -}}
{{- $mounts := list -}}
{{- range $name, $shard := include "multiccm.shards" . | fromJson -}}
  {{- $sources := dict -}}
  {{- if $shard.text -}}
    {{- $secret := printf "%s.%s.config" (include "multiccm.fullname" $) $name -}}
    {{- $_ := set $sources "config" (dict "secret" (dict "secretName" $secret "optional" true)) -}}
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
    {{- $_ := set $sources "credentials" (dict "secret" (dict "secretName" . "optional" (empty $shard.env))) -}}
  {{- end -}}
  {{- range $purpose, $source := $sources -}}
    {{- $volume := print $name "-" $purpose -}}
    {{- $volumes = append $volumes (set $source "name" $volume) -}}
    {{- $mounts = append $mounts (dict "name" $volume "mountPath" (print $shard.directory "/" $purpose) "readOnly" true) -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.openshift.enabled (not .Values.apiServer.host) -}}
  {{- /* The directory, since the file may be absent. */ -}}
  {{- $volumes = append $volumes (dict "name" "host-etc-kubernetes" "hostPath" (dict "path" "/etc/kubernetes" "type" "Directory")) -}}
  {{- $mounts = append $mounts (dict "name" "host-etc-kubernetes" "mountPath" "/host/etc/kubernetes" "readOnly" true) -}}
{{- end -}}
{{- dict
  "volumes" (concat $volumes (default list .Values.extraVolumes))
  "mounts" (concat $mounts (default list .Values.extraVolumeMounts))
  | toJson -}}
{{- end -}}

{{/* The affinity that the value of that name amends. */}}
{{- define "multiccm.affinity" -}}
{{- if .Values.controlPlaneOnly -}}
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      {{- /* Distributions differ in the key, and in its value. */}}
      - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      - matchExpressions: [{key: node-role.kubernetes.io/master, operator: Exists}]
{{- end }}
podAntiAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    - topologyKey: kubernetes.io/hostname
      labelSelector:
        matchLabels:
          {{- include "multiccm.selectorLabels" . | nindent 10 }}
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      podAffinityTerm:
        topologyKey: topology.kubernetes.io/zone
        labelSelector:
          matchLabels:
            {{- include "multiccm.selectorLabels" . | nindent 12 }}
{{- end -}}

{{/* Takes the root and a path. */}}
{{- define "multiccm.probe" -}}
httpGet:
  {{- if (first .).Values.hostNetwork }}
  {{- /* A Node that no CCM has initialised may have no address, and then neither has the pod. */}}
  host: 127.0.0.1
  {{- end }}
  scheme: HTTPS
  port: https
  path: {{ last . }}
timeoutSeconds: 5
{{- end -}}
