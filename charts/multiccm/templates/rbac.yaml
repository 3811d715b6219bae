{{- if and (include "multiccm.enabledShards" .) (include "multiccm.isOn" (list . "rbac" "create")) }}
{{- include "multiccm.grant" (dict "root" . "purpose" "controllers" "rules" (include "multiccm.clusterRules" . | fromYamlArray)) }}

{{- /* The secure port reads the cluster's client CA from kube-system, whatever the release's namespace. */}}
{{- include "multiccm.grant" (dict "root" . "purpose" "authentication" "namespace" "kube-system" "role" "extension-apiserver-authentication-reader") }}

{{- if (include "multiccm.behaviour" . | fromJson).leases }}
{{- include "multiccm.grant" (dict "root" . "purpose" "leases" "namespace" .Values.leaseNamespace "rules" (include "multiccm.leaseRules" . | fromYamlArray)) }}
{{- end }}

{{- if (include "multiccm.behaviour" . | fromJson).writes }}
{{- include "multiccm.grantStock" . }}
{{- end }}

{{- include "multiccm.grantSecretsAndSCC" (dict "root" . "prefix" "") }}
{{- end }}
