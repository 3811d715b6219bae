{{/* The fields of a pod's spec that the replicas and the hooks share. */}}
{{- define "multiccm.podSettings" -}}
serviceAccountName: {{ include "multiccm.serviceAccountName" . }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
hostNetwork: {{ .Values.hostNetwork }}
dnsPolicy: {{ .Values.dnsPolicy | default (ternary "Default" "ClusterFirst" .Values.hostNetwork) }}
{{- /* A Service named vsphere-vcenter would otherwise set VSPHERE_VCENTER_* variables. */}}
enableServiceLinks: false
nodeSelector:
  {{- merge (dict) (default dict .Values.nodeSelector) (dict "kubernetes.io/os" "linux") | toYaml | nindent 2 }}
tolerations:
  {{- range include "multiccm.bootstrapTaints" . | fromYamlArray }}
  - {key: {{ . }}, operator: Exists}
  {{- end }}
  {{- with .Values.tolerations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- end -}}

{{/*
The taints that mark a control-plane Node, or that stay until an agent runs which may itself
wait for a CCM. To tolerate every taint would keep a replica on a cordoned or unreachable Node.
*/}}
{{- define "multiccm.bootstrapTaints" -}}
- node.cloudprovider.kubernetes.io/uninitialized
- node.kubernetes.io/not-ready
- node.kubernetes.io/network-unavailable
- node-role.kubernetes.io/control-plane
- node-role.kubernetes.io/master
- node-role.kubernetes.io/controlplane
- node-role.kubernetes.io/etcd
- CriticalAddonsOnly
- node.cluster.x-k8s.io/uninitialized
- node.cilium.io/agent-not-ready
- cni.istio.io/not-ready
- ebs.csi.aws.com/agent-not-ready
- efs.csi.aws.com/agent-not-ready
- karpenter.sh/unregistered
{{- end -}}

{{/* The fields of a container that the replicas and the hooks share. */}}
{{- define "multiccm.containerSettings" -}}
image: {{ printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- with include "multiccm.env" . }}
env:
  {{- trim . | nindent 2 }}
{{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}

{{/* The replicas' affinity. Each kind in the value of that name replaces the chart's own. */}}
{{- define "multiccm.affinity" -}}
{{- $affinity := include "multiccm.defaultAffinity" . | fromYaml -}}
{{- range $kind, $rules := .Values.affinity }}{{ $_ := set $affinity $kind $rules }}{{ end -}}
{{- toYaml $affinity -}}
{{- end -}}

{{- define "multiccm.defaultAffinity" -}}
{{- if .Values.controlPlaneOnly -}}
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      {{- /* Distributions differ in the key, and in its value. */}}
      - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      - matchExpressions: [{key: node-role.kubernetes.io/master, operator: Exists}]
{{- end }}
podAntiAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    - topologyKey: kubernetes.io/hostname
      labelSelector:
        matchLabels:
          {{- include "multiccm.selectorLabels" . | nindent 10 }}
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      podAffinityTerm:
        topologyKey: topology.kubernetes.io/zone
        labelSelector:
          matchLabels:
            {{- include "multiccm.selectorLabels" . | nindent 12 }}
{{- end -}}

{{/* Takes the root and a path. */}}
{{- define "multiccm.probe" -}}
httpGet:
  {{- if (first .).Values.hostNetwork }}
  {{- /* A Node that no CCM has initialised may have no address, and then neither has the pod. */}}
  host: 127.0.0.1
  {{- end }}
  scheme: HTTPS
  port: https
  path: {{ last . }}
timeoutSeconds: 5
{{- end -}}
