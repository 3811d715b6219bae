{{- $supported := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- if and $supported (include "multiccm.enabledShards" .) (include "multiccm.isOn" (list . "guard" "detect")) }}
  {{- with include "multiccm.detectStockCCMs" . | fromJson }}
    {{- include "multiccm.guardPolicy" (dict "root" $ "name" (print (include "multiccm.globalName" $) ".detected") "byUser" . "detected" true) }}
  {{- end }}
{{- end }}

{{- if and (include "multiccm.isOn" (list . "enabled")) .Values.guard.enabled }}
{{- if not $supported }}
  {{- fail "guard.enabled needs Kubernetes 1.30. Start the stock CCM with --controllers=*,-cloud-node-lifecycle instead" }}
{{- end }}

{{- /* One user may serve several schemes. */}}
{{- $prefixesByUser := dict }}
{{- $self := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "multiccm.serviceAccountName" .) }}
{{- range $scheme, $ccm := .Values.guard.stockCCMs }}
  {{- $barePrefixes := include "multiccm.includeIfDefined" (list $ (print "multiccm.barePrefixes." $scheme) dict) | splitList " " | compact }}
  {{- $prefixes := $ccm.providerIDPrefixes | default (prepend $barePrefixes (print $scheme "://")) }}
  {{- range $ccm.users }}
    {{- if or (eq . $self "system:kube-controller-manager") (hasPrefix "system:node:" .) }}
      {{- fail (printf "guard.stockCCMs.%s.users: %s is no stock CCM, and the cluster needs its writes" $scheme .) }}
    {{- end }}
    {{- $_ := set $prefixesByUser . (concat (dig . list $prefixesByUser) $prefixes) }}
  {{- end }}
{{- end }}
{{- if not $prefixesByUser }}
  {{- fail "guard.stockCCMs is empty, so the guard would stop nobody: set guard.stockCCMs.SCHEME.users" }}
{{- end }}
{{- include "multiccm.guardPolicy" (dict "root" . "name" (include "multiccm.globalName" .) "byUser" $prefixesByUser) }}
{{- end }}
