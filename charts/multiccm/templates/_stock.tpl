{{/*
Amends a shard of "multiccm.shards" that has stockCCM. It sets:

  stock.vendor   the program's --cloud-provider, and stock.args all its flags
  stock.image    the vendor's image, and stock.from the program's path in it
  stock.program  where the init containers put the program
  stock.text     the file of --stock-ccm
*/}}
{{- define "multiccm.stock" -}}
{{- $given := .values.stockCCM -}}
{{- $args := default list $given.args -}}
{{- $vendor := include "multiccm.stockFlag" (list "cloud-provider" $args) -}}
{{- if not $vendor -}}
  {{- $vendor = .type -}}
  {{- $args = prepend $args (print "--cloud-provider=" $vendor) -}}
{{- end -}}
{{- $paths := dict
  "aws" "/bin/aws-cloud-controller-manager"
  "azure" "/usr/local/bin/cloud-controller-manager"
  "gce" "/cloud-controller-manager"
  "hcloud" "/bin/hcloud-cloud-controller-manager"
  "oci" "/usr/local/bin/oci-cloud-controller-manager"
  "openstack" "/bin/openstack-cloud-controller-manager"
-}}
{{- $from := default (get $paths $vendor) $given.path -}}
{{- if not $from -}}
  {{- fail (printf "%s.stockCCM.path is missing: give the path of the program in the image" .path) -}}
{{- end -}}
{{- if and $given.envFromSecret (not .values.credentials.secretName) -}}
  {{- fail (printf "%s.stockCCM.envFromSecret names keys of a Secret, so set credentials.secretName" .path) -}}
{{- end -}}

{{- $env := dict -}}
{{- range $name, $value := merge (dict) (default dict $given.env) .stockEnv }}{{ $_ := set $env $name (include "multiccm.text" $value) }}{{ end -}}
{{- $envFiles := dict -}}
{{- range $name, $key := $given.envFromSecret }}{{ $_ := set $envFiles $name (print $.directory "/credentials/" $key) }}{{ end -}}
{{- $_ := set . "secretKeys" (concat (default list .secretKeys) (values (default dict $given.envFromSecret) | sortAlpha)) -}}

{{- $program := printf "/opt/stock-ccm/%s.ccm" (base .directory) -}}
{{- $loadBalancers := dig "loadBalancers" true $given -}}
{{- $file := dict "command" (prepend $args $program) "env" $env "envFiles" $envFiles "schemes" (default list $given.schemes) "loadBalancers" $loadBalancers -}}
{{- $_ := set . "loadBalancers" $loadBalancers -}}
{{- $_ := set . "stock" (dict "vendor" $vendor "args" $args "image" $given.image "from" $from "program" $program "text" (print (toYaml $file) "\n")) -}}
{{- end -}}

{{/* Takes the name of a flag and a list of arguments. Gives its value, if any. */}}
{{- define "multiccm.stockFlag" -}}
{{- regexFind (printf "--%s[= ]\\S+" (first .)) (join " " (last .)) | replace "=" " " | splitList " " | last -}}
{{- end -}}

{{/*
The init containers that bring the vendors' programs into the pod, as a JSON list. Most of
their images have no cp. So the first copies multiccm, and the others run that to copy theirs.
*/}}
{{- define "multiccm.stockInitContainers" -}}
{{- $common := omit (include "multiccm.containerSettings" . | fromYaml) "env" -}}
{{- $_ := set $common "volumeMounts" (list (dict "name" "stock-ccm" "mountPath" "/opt/stock-ccm")) -}}
{{- with .Values.resources }}{{ $_ := set $common "resources" . }}{{ end -}}
{{- $copier := "/opt/stock-ccm/multiccm" -}}
{{- $containers := list -}}
{{- range $name, $shard := include "multiccm.shards" . | fromJson -}}
  {{- with .stock -}}
    {{- $own := dict "name" (print "copy-" $name "-ccm") "image" .image "command" (list $copier "copy-program" .from .program) -}}
    {{- $containers = append $containers (merge $own $common) -}}
  {{- end -}}
{{- end -}}
{{- if $containers -}}
  {{- $containers = prepend $containers (merge (dict "name" "copy-multiccm" "args" (list "copy-program" "/proc/self/exe" $copier)) $common) -}}
{{- end -}}
{{- toJson $containers -}}
{{- end -}}

{{/* The rights for what each vendor's CCM asks besides Nodes, Services and Events. providers/stockccm/vendors.go allows the same. */}}
{{- define "multiccm.grantStock" -}}
{{- $rules := dict -}}
{{- range include "multiccm.shards" . | fromJson -}}
  {{- with .stock -}}
    {{- range $namespace, $more := include "multiccm.stockRules" . | fromYaml -}}
      {{- $_ := set $rules $namespace (concat (dig $namespace list $rules) $more | uniq) -}}
    {{- end -}}
    {{- $secret := include "multiccm.stockFlag" (list "cloud-config-secret-name" .args) -}}
    {{- if and $secret (eq .vendor "azure") -}}
      {{- $namespace := include "multiccm.stockFlag" (list "cloud-config-secret-namespace" .args) | default "kube-system" -}}
      {{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "get" "list" "watch") "resourceNames" (list $secret) -}}
      {{- $_ := set $rules $namespace (append (dig $namespace list $rules) $rule | uniq) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- range $namespace, $list := $rules }}
{{- include "multiccm.grant" (dict "root" $ "purpose" "stock-ccm" "namespace" (trimPrefix "*" $namespace) "rules" $list) }}
{{- end }}
{{- end -}}

{{/* Takes a shard's stock. Gives its rules by namespace, where "*" is all. RBAC cannot limit "create" by name. */}}
{{- define "multiccm.stockRules" -}}
{{- if eq .vendor "azure" }}
"*":
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
kube-system:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: [aks-managed-resource-locker]}
{{- else if eq .vendor "gce" }}
kube-system:
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch], resourceNames: [ingress-uid]}
{{- else if eq .vendor "oci" }}
"*":
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- end }}
{{- end -}}
