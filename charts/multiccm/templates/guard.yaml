{{- if .Values.guard.enabled }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
  {{- fail "guard.enabled needs Kubernetes 1.30. Start the stock CCM with --controllers=*,-cloud-node-lifecycle instead" }}
{{- end }}

{{- /* One user may serve several schemes. */}}
{{- $prefixesByUser := dict }}
{{- $self := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "multiccm.fullname" .) }}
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "multiccm.globalName" . }}
  labels:
    {{- include "multiccm.labels" . | nindent 4 }}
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
        request.userInfo.username in {{ keys $prefixesByUser | sortAlpha | toJson }}
  variables:
    - name: prefixes
      expression: >-
        {{ toJson $prefixesByUser }}[request.userInfo.username]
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
    - expression: variables.exempt || variables.shard == ''
      reason: Forbidden
      message: this Node belongs to a multiccm shard
      messageExpression: >-
        'this Node belongs to the multiccm shard ' + variables.shard
    - expression: variables.exempt || variables.prefixes.exists(prefix, variables.providerID.startsWith(prefix))
      reason: Forbidden
      message: this Node's providerID is not of this cloud controller manager's scheme
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "multiccm.globalName" . }}
  labels:
    {{- include "multiccm.labels" . | nindent 4 }}
    multiccm.io/guard: "true"
spec:
  policyName: {{ include "multiccm.globalName" . }}
  validationActions: [Deny]
{{- end }}
