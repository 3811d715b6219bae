{{- /* It is left out of an install, so that `helm template | kubectl apply` gets no Job. */}}
{{- if and .Release.IsUpgrade (include "multiccm.enabledShards" .) (include "multiccm.isOn" (list . "hooks" "preUpgrade")) }}
{{- $annotations := include "multiccm.hookAnnotations" "pre-upgrade" | fromJson }}

{{- /* The running pods would reload their own Secrets at once, so the Job gets copies. */}}
{{- include "multiccm.fileSecrets" (dict "root" . "suffix" "next" "annotations" $annotations) }}

{{- /*
A cloud may trust the ServiceAccount by its name and annotations, as with IRSA. A new one is
made for the Job. New annotations on the one in use cannot be tried, so only the files are then.
*/}}
{{- $connect := true }}
{{- if and (include "multiccm.isOn" (list . "serviceAccount" "create")) (lookup "v1" "Namespace" "" "kube-system") }}
{{- with lookup "v1" "ServiceAccount" .Release.Namespace (include "multiccm.serviceAccountName" .) }}
  {{- $current := default dict .metadata.annotations }}
  {{- range $key, $value := $.Values.serviceAccount.annotations }}
    {{- $connect = and $connect (eq $value (get $current $key)) }}
  {{- end }}
{{- else }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "multiccm.serviceAccountName" . }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ merge (dict) $annotations (default dict .Values.serviceAccount.annotations) | toJson }}
{{- end }}
{{- end }}

{{- if include "multiccm.isOn" (list . "rbac" "create") }}
{{- $read := list
  (dict "apiGroups" (list "") "resources" (list "nodes") "verbs" (list "list"))
  (dict "apiGroups" (list "") "resources" (list "services") "verbs" (list "list") "resourceNames" (list "kubernetes"))
}}
{{- include "multiccm.grant" (dict "root" . "annotations" $annotations "purpose" "check" "rules" $read) }}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "list") }}
{{- include "multiccm.grant" (dict "root" . "annotations" $annotations "purpose" "check-leases" "namespace" .Values.leaseNamespace "rules" (list $leases)) }}
{{- include "multiccm.grantSecretsAndSCC" (dict "root" . "annotations" $annotations "prefix" "check-") }}
{{- end }}

{{- $args := printf "- validate\n- --connect=%t%s" $connect (include "multiccm.args" .) }}
{{- include "multiccm.hookJob" (dict "root" . "hook" "pre-upgrade" "name" "check" "args" $args "storage" (include "multiccm.storage" (list . "next") | fromJson)) }}
{{- end }}
