{{- if and (include "multiccm.isOn" (list . "enabled")) .Values.openshift.createNamespace }}
{{- if regexMatch "^(default|kube-.*)$" .Release.Namespace }}
  {{- fail (printf "openshift.createNamespace would change the namespace %s: give --namespace one of multiccm's own" .Release.Namespace) }}
{{- end }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  labels:
    {{- include "multiccm.labels" . | nindent 4 }}
    {{- /* Admission by SCC needs controllers that cannot run until a Node is initialised. */}}
    openshift.io/run-level: "0"
    security.openshift.io/scc.podSecurityLabelSync: "false"
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
  annotations:
    openshift.io/node-selector: ""
    helm.sh/resource-policy: keep
{{- end }}
