{{- if include "multiccm.enabledShards" . }}
{{- $storage := include "multiccm.storage" . | fromJson }}
{{- $affinity := include "multiccm.affinity" . | fromYaml }}
{{- range $kind, $rules := .Values.affinity }}{{ $_ := set $affinity $kind $rules }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "multiccm.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "multiccm.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels:
      {{- include "multiccm.selectorLabels" . | nindent 6 }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- /* A surging pod would wait for ever for a host whose port is free. */}}
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        {{- merge (include "multiccm.labels" . | fromYaml) (default dict .Values.podLabels) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "multiccm.fullname" . }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      hostNetwork: {{ .Values.hostNetwork }}
      dnsPolicy: {{ ternary "Default" "ClusterFirst" .Values.hostNetwork }}
      {{- /* A Service named vsphere-vcenter would otherwise set VSPHERE_VCENTER_* variables. */}}
      enableServiceLinks: false
      nodeSelector:
        {{- merge (dict) (default dict .Values.nodeSelector) (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}
      affinity:
        {{- toYaml $affinity | nindent 8 }}
      tolerations:
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
        - {key: node.kubernetes.io/not-ready, operator: Exists}
        - {key: node.kubernetes.io/network-unavailable, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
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
      containers:
        - name: multiccm
          image: {{ printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "multiccm.args" . | trim | nindent 12 }}
          {{- with include "multiccm.env" . }}
          env:
            {{- trim . | nindent 12 }}
          {{- end }}
          ports:
            - name: https
              containerPort: {{ include "multiccm.port" . }}
              {{- if .Values.hostNetwork }}
              hostPort: {{ include "multiccm.port" . }}
              {{- end }}
          livenessProbe:
            {{- include "multiccm.probe" (list . "/healthz") | nindent 12 }}
            periodSeconds: 10
            failureThreshold: 6
          readinessProbe:
            {{- include "multiccm.probe" (list . "/readyz") | nindent 12 }}
            periodSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with $storage.mounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $storage.volumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
