{{/*
The users of the stock CCMs that run in the cluster, as a JSON object from each user to its
providers. A user counts only if a DaemonSet or Deployment proves it: the program is a CCM, has
--cloud-provider, and has no kubeconfig, so that it acts as its pod's ServiceAccount.
*/}}
{{- define "multiccm.detectStockCCMs" -}}
{{- $providersByUser := dict -}}
{{- range $kind := list "DaemonSet" "Deployment" -}}
  {{- range $workload := (lookup "apps/v1" $kind "" "").items -}}
    {{- $pod := $workload.spec.template.spec -}}
    {{- range $pod.containers -}}
      {{- $line := concat (default list .command) (default list .args) | join " " -}}
      {{- $program := print .image " " (default list .command | join " ") -}}
      {{- $provider := regexFind "--cloud-provider[= ][a-z0-9]+" $line | replace "=" " " | splitList " " | last -}}
      {{- $isCCM := and (regexMatch "cloud-controller-manager|cloud-provider-" $program) (not (contains "multiccm" $program)) -}}
      {{- if and $isCCM $provider (ne $provider "external") (not (contains "--kubeconfig" $line)) -}}
        {{- $users := list (printf "system:serviceaccount:%s:%s" $workload.metadata.namespace (default "default" $pod.serviceAccountName)) -}}
        {{- if regexMatch "--use-service-account-credentials(=true)?( |$)" $line -}}
          {{- range list "node" "route" "tagging" }}{{ $users = append $users (printf "system:serviceaccount:kube-system:%s-controller" .) }}{{ end -}}
        {{- end -}}
        {{- range $users }}{{ $_ := set $providersByUser . (append (dig . list $providersByUser) $provider | uniq) }}{{ end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $providersByUser -}}
{{- end -}}

{{/*
A policy and its binding. Takes root, name, byUser and detected. For a listed user, byUser has the
prefixes of its own Nodes' providerIDs. For a detected one it has its providers, and the policy
protects only the Nodes of shards of other types.
*/}}
{{- define "multiccm.guardPolicy" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .name }}
  labels:
    {{- include "multiccm.labels" .root | nindent 4 }}
    multiccm.io/guard: "true"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes, nodes/status]
        operations: [UPDATE, DELETE]
  matchConditions:
    - name: stock-ccm
      expression: >-
        request.userInfo.username in {{ keys .byUser | sortAlpha | toJson }}
    # multiccm has the stock CCM's user if only the image was swapped. It signs its patches,
    # and puts a condition on its deletions. No stock CCM does either.
    - name: not-multiccm
      expression: >-
        request.operation == 'DELETE' ?
        !request.?options.?preconditions.?resourceVersion.hasValue() :
        request.?options.?fieldManager.orValue('') != 'multiccm'
  variables:
    - name: own
      expression: >-
        {{ toJson .byUser }}[request.userInfo.username]
    # A Node without a providerID is checked by the one that this request gives it.
    - name: providerID
      expression: >-
        has(oldObject.spec.providerID) ? oldObject.spec.providerID :
        object != null && has(object.spec.providerID) ? object.spec.providerID : ''
    - name: shard
      expression: >-
        oldObject.metadata.?labels[?'multiccm.io/shard'].orValue('')
    # With --use-service-account-credentials, a stock CCM shares this user with kube-controller-manager,
    # which must go on marking and tainting every Node. So it is denied only what a CCM alone does.
    - name: exempt
      expression: >-
        request.operation == 'UPDATE' &&
        request.userInfo.username == 'system:serviceaccount:kube-system:node-controller' &&
        object.spec.?providerID == oldObject.spec.?providerID &&
        object.?status.?addresses == oldObject.?status.?addresses &&
        ['node.cloudprovider.kubernetes.io/uninitialized', 'node.cloudprovider.kubernetes.io/shutdown'].all(key,
          object.spec.?taints.orValue([]).exists(t, t.key == key) ==
          oldObject.spec.?taints.orValue([]).exists(t, t.key == key)) &&
        ['topology.kubernetes.io/zone', 'topology.kubernetes.io/region', 'node.kubernetes.io/instance-type'].all(key,
          object.metadata.?labels[?key] == oldObject.metadata.?labels[?key])
  validations:
    {{- if .detected }}
    - expression: variables.exempt || variables.shard == '' || variables.shard.split('-')[0] in variables.own
    {{- else }}
    - expression: variables.exempt || variables.shard == ''
    {{- end }}
      reason: Forbidden
      message: this Node belongs to a multiccm shard
      messageExpression: >-
        'this Node belongs to the multiccm shard ' + variables.shard
    {{- if not .detected }}
    - expression: variables.exempt || variables.own.exists(prefix, variables.providerID.startsWith(prefix))
      reason: Forbidden
      message: this Node's providerID is not of this cloud controller manager's scheme
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels:
    {{- include "multiccm.labels" .root | nindent 4 }}
    multiccm.io/guard: "true"
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
{{- end -}}
