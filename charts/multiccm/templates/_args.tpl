{{/* The container's arguments, as a YAML list. */}}
{{- define "multiccm.args" -}}
{{- $args := list
  (print "--enabled-providers=" (include "multiccm.enabledShards" .))
  (print "--leader-elect-resource-namespace=" .Values.leaseNamespace)
  (print "--secure-port=" (include "multiccm.port" .))
-}}
{{- range $name, $shard := include "multiccm.shards" . | fromJson -}}
  {{- if or $shard.text $shard.values.configFrom -}}
    {{- $args = append $args (printf "--provider-config=%s=%s/config/cloud.conf" $name $shard.directory) -}}
  {{- end -}}
  {{- if $shard.stock }}{{ $args = append $args (printf "--stock-ccm=%s=%s/stock/stock-ccm.yaml" $name $shard.directory) }}{{ end -}}
  {{- with $shard.values.nodeSelector }}{{ $args = append $args (printf "--node-selector=%s=%s" $name .) }}{{ end -}}
  {{- with $shard.values.replaceLease }}{{ $args = append $args (printf "--replace-lease=%s=%s" $name .) }}{{ end -}}
  {{- if $shard.values.soleOwner }}{{ $args = append $args (print "--sole-owner=" $name) }}{{ end -}}
  {{- if $shard.values.outOfServiceTaint }}{{ $args = append $args (print "--out-of-service-taint=" $name) }}{{ end -}}
  {{- with $shard.values.podCIDRs }}{{ $args = append $args (printf "--pod-cidr=%s=%s" $name (join "," .)) }}{{ end -}}
{{- end -}}
{{- if and .Values.openshift.enabled (not .Values.apiServer.host) -}}
  {{- $args = append $args "--apiserver-env-file=/host/etc/kubernetes/apiserver-url.env" -}}
{{- end -}}
{{- range $flag, $_ := .Values.args -}}
  {{- range include "multiccm.flagValues" (list $ $flag) | fromJsonArray -}}
    {{- $args = append $args (printf "--%s=%s" $flag .) -}}
  {{- end -}}
{{- end -}}
{{- range $args }}
- {{ include "multiccm.literal" . }}
{{- end -}}
{{- end -}}

{{/* The container's environment, as a YAML list. */}}
{{- define "multiccm.env" -}}
{{- $env := dict -}}
{{- range include "multiccm.shards" . | fromJson }}{{ $env = merge $env .env }}{{ end -}}
{{- with .Values.apiServer.host -}}
  {{- $_ := set $env "KUBERNETES_SERVICE_HOST" (trimAll "[]" .) -}}
  {{- $_ := set $env "KUBERNETES_SERVICE_PORT" $.Values.apiServer.port -}}
{{- end -}}
{{- range $name, $value := .Values.env -}}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $env $name $value }}{{ end -}}
{{- end -}}
{{- range $name, $value := $env }}
- name: {{ quote $name }}
  {{- if kindIs "map" $value }}
  valueFrom: {{ toJson $value.valueFrom }}
  {{- else }}
  value: {{ include "multiccm.literal" $value }}
  {{- end }}
{{- end -}}
{{- end -}}

{{/* Takes the root and a flag. Gives a JSON list of the flag's values in args, as text. */}}
{{- define "multiccm.flagValues" -}}
{{- $value := index (default dict (first .).Values.args) (last .) -}}
{{- $texts := list -}}
{{- range kindIs "slice" $value | ternary $value (list $value) -}}
  {{- if not (kindIs "invalid" .) }}{{ $texts = append $texts (include "multiccm.text" .) }}{{ end -}}
{{- end -}}
{{- toJson $texts -}}
{{- end -}}

{{/*
What the flags in args let the process do, as a JSON object of booleans:
writes, leases, deletesNodes and services.
*/}}
{{- define "multiccm.behaviour" -}}
{{- $on := dict "dry-run" false "leader-elect" true "node-deletion" true -}}
{{- range $flag := keys $on -}}
  {{- range include "multiccm.flagValues" (list $ $flag) | fromJsonArray -}}
    {{- $_ := set $on $flag (has (lower .) (list "true" "t" "1")) -}}
  {{- end -}}
{{- end -}}
{{- $loadBalancers := false -}}
{{- $deletesNodes := false -}}
{{- range include "multiccm.shards" . | fromJson -}}
  {{- $loadBalancers = or $loadBalancers .loadBalancers -}}
  {{- $deletesNodes = or $deletesNodes .deletesNodes -}}
{{- end -}}
{{- $lifecycle := include "multiccm.controllerRuns" (list . "cloud-node-lifecycle" "cloud-node-lifecycle-controller") -}}
{{- $service := include "multiccm.controllerRuns" (list . "service" "service-lb-controller") -}}
{{- dict
  "writes" (not (get $on "dry-run"))
  "leases" (get $on "leader-elect")
  "deletesNodes" (and $deletesNodes (get $on "node-deletion") (eq $lifecycle "true"))
  "services" (and $loadBalancers (eq $service "true"))
  | toJson -}}
{{- end -}}

{{/* Takes the root and a controller's names. As in --controllers, the first mention decides, and else "*". */}}
{{- define "multiccm.controllerRuns" -}}
{{- $names := rest . -}}
{{- $given := include "multiccm.flagValues" (list (first .) "controllers") | fromJsonArray | default (list "*") | join "," | splitList "," -}}
{{- $runs := has "*" $given -}}
{{- range reverse $given -}}
  {{- if has (trimPrefix "-" .) $names }}{{ $runs = not (hasPrefix "-" .) }}{{ end -}}
{{- end -}}
{{- $runs -}}
{{- end -}}
