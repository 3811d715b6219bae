{{- if include "multiccm.enabledShards" . }}
{{- $storage := include "multiccm.storage" (list . "config") | fromJson }}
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
      {{- include "multiccm.podSettings" . | nindent 6 }}
      affinity:
        {{- include "multiccm.affinity" . | nindent 8 }}
      {{- with $storage.initContainers }}
      initContainers:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: multiccm
          {{- include "multiccm.containerSettings" . | nindent 10 }}
          args:
            {{- include "multiccm.args" . | trim | nindent 12 }}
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
          {{- with $storage.mounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $storage.volumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
