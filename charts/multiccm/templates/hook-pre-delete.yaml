{{- /* It is rendered only against a cluster: applied by kubectl as a plain Job, it would stop the pods at once. */}}
{{- $does := include "multiccm.behaviour" . | fromJson }}
{{- if and (include "multiccm.enabledShards" .) $does.writes $does.leases (include "multiccm.isOn" (list . "hooks" "preDelete")) }}
{{- if and (include "multiccm.isOn" (list . "rbac" "create")) (lookup "v1" "Namespace" "" "kube-system") }}
{{- $name := include "multiccm.fullname" . }}
{{- $rules := list
  (dict "apiGroups" (list "apps") "resources" (list "deployments") "verbs" (list "get" "update") "resourceNames" (list $name))
  (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "list"))
}}
{{- $annotations := include "multiccm.hookAnnotations" "pre-delete" | fromJson }}
{{- include "multiccm.grant" (dict "root" . "annotations" $annotations "purpose" "stop" "namespace" .Release.Namespace "rules" $rules) }}

{{- $args := printf "- stop-deployment\n- %s/%s" .Release.Namespace $name }}
{{- if and .Values.openshift.enabled (not .Values.apiServer.host) }}
  {{- $args = print $args "\n- --apiserver-env-file=/host/etc/kubernetes/apiserver-url.env" }}
{{- end }}
{{- include "multiccm.hookJob" (dict "root" . "hook" "pre-delete" "name" "stop" "args" $args "storage" (include "multiccm.storage" (list . "config") | fromJson)) }}
{{- end }}
{{- end }}
