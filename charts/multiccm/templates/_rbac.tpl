{{/*
Gives rights to the pods. Takes root, purpose, namespace (none for the whole cluster),
either rules or the name of an existing role, and optionally the annotations of a hook.
*/}}
{{- define "multiccm.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
{{- $metadata := dict
  "name" (print (include "multiccm.globalName" .root) ":" .purpose)
  "labels" (include "multiccm.labels" .root | fromYaml)
-}}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end -}}
{{- with .annotations }}{{ $_ := set $metadata "annotations" . }}{{ end -}}
{{- with .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml . | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ default $metadata.name .role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "multiccm.serviceAccountName" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}

{{- define "multiccm.clusterRules" -}}
{{- $does := include "multiccm.behaviour" . | fromJson -}}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
{{- if $does.services }}
- {apiGroups: [""], resources: [services], verbs: [list, watch]}
{{- else }}
{{- /* Its UID is the cluster's ID, with which routes are marked. */}}
- {apiGroups: [""], resources: [services], verbs: [list], resourceNames: [kubernetes]}
{{- end }}
{{- if $does.writes }}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- {apiGroups: [""], resources: [nodes, nodes/status], verbs: [patch]}
{{- if $does.leases }}
{{- /* This finds an installation that runs the same shards with its Leases in another namespace. */}}
{{- $names := list }}
{{- range $name, $_ := include "multiccm.shards" . | fromJson }}{{ $names = append $names (print "multiccm-" $name) }}{{ end }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list], resourceNames: {{ toJson $names }}}
{{- end }}
{{- if $does.deletesNodes }}
- {apiGroups: [""], resources: [nodes], verbs: [delete]}
{{- end }}
{{- if $does.services }}
- {apiGroups: [""], resources: [services/status], verbs: [patch]}
{{- end }}
{{- end }}
{{- end -}}

{{/* Shards learn of each other by watching. RBAC cannot limit "create" by name. */}}
{{- define "multiccm.leaseRules" -}}
{{- $does := include "multiccm.behaviour" . | fromJson -}}
{{- $names := list -}}
{{- range $name, $shard := include "multiccm.shards" . | fromJson -}}
  {{- $names = concat $names (compact (list (print "multiccm-" $name) $shard.values.replaceLease)) -}}
{{- end -}}
{{- $names = concat $names (include "multiccm.leasesOfRunningPods" . | fromJsonArray) | uniq -}}
{{- if or $does.services (include "multiccm.flagValues" (list . "default-load-balancer") | fromJsonArray) -}}
  {{- $names = append $names "multiccm.default-load-balancer" -}}
{{- end -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
{{- if $does.writes }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: {{ toJson $names }}}
{{- end }}
{{- end -}}

{{/*
The Leases that the installed Deployment's arguments name, as a JSON list. An upgrade changes
the Role before it stops the old pods, and those must still be able to release their Leases.
*/}}
{{- define "multiccm.leasesOfRunningPods" -}}
{{- $names := list -}}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace (include "multiccm.fullname" .) -}}
  {{- range (first .spec.template.spec.containers).args -}}
    {{- if hasPrefix "--enabled-providers=" . -}}
      {{- range splitList "=" . | last | splitList "," }}{{ $names = append $names (print "multiccm-" .) }}{{ end -}}
    {{- else if hasPrefix "--replace-lease=" . -}}
      {{- $names = append $names (splitList "=" . | last) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $names -}}
{{- end -}}

{{/* Takes root, a prefix for the purposes, and optionally annotations. Grants what a pod needs to start and to read its shards' files. */}}
{{- define "multiccm.grantSecretsAndSCC" -}}
{{- $secrets := dict }}
{{- range include "multiccm.shards" .root | fromJson }}
  {{- range .namedSecrets }}
    {{- $_ := set $secrets .namespace (append (dig .namespace list $secrets) .name) }}
  {{- end }}
{{- end }}
{{- range $namespace, $names := $secrets }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "get") "resourceNames" (uniq $names | sortAlpha) }}
{{- include "multiccm.grant" (dict "root" $.root "annotations" $.annotations "purpose" (print $.prefix "secrets") "namespace" $namespace "rules" (list $rule)) }}
{{- end }}

{{- with .root.Values.openshift }}
{{- if and .enabled .scc }}
{{- $rule := dict "apiGroups" (list "security.openshift.io") "resources" (list "securitycontextconstraints") "verbs" (list "use") "resourceNames" (list .scc) }}
{{- include "multiccm.grant" (dict "root" $.root "annotations" $.annotations "purpose" (print $.prefix "scc") "namespace" $.root.Release.Namespace "rules" (list $rule)) }}
{{- end }}
{{- end }}
{{- end -}}
