{{- if include "multiccm.enabledShards" . }}
{{- include "multiccm.grant" (dict "root" . "purpose" "controllers" "rules" (include "multiccm.clusterRules" . | fromYamlArray)) }}

{{- /* The secure port reads the cluster's client CA from kube-system, whatever the release's namespace. */}}
{{- include "multiccm.grant" (dict "root" . "purpose" "authentication" "namespace" "kube-system" "role" "extension-apiserver-authentication-reader") }}

{{- if (include "multiccm.behaviour" . | fromJson).leases }}
{{- include "multiccm.grant" (dict "root" . "purpose" "leases" "namespace" .Values.leaseNamespace "rules" (include "multiccm.leaseRules" . | fromYamlArray)) }}
{{- end }}

{{- $secrets := dict }}
{{- range include "multiccm.shards" . | fromJson }}
  {{- range .namedSecrets }}
    {{- $_ := set $secrets .namespace (append (dig .namespace list $secrets) .name) }}
  {{- end }}
{{- end }}
{{- range $namespace, $names := $secrets }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "get") "resourceNames" (uniq $names | sortAlpha) }}
{{- include "multiccm.grant" (dict "root" $ "purpose" "secrets" "namespace" $namespace "rules" (list $rule)) }}
{{- end }}

{{- if and .Values.openshift.enabled .Values.openshift.scc }}
{{- $rule := dict "apiGroups" (list "security.openshift.io") "resources" (list "securitycontextconstraints") "verbs" (list "use") "resourceNames" (list .Values.openshift.scc) }}
{{- include "multiccm.grant" (dict "root" . "purpose" "scc" "namespace" .Release.Namespace "rules" (list $rule)) }}
{{- end }}
{{- end }}
