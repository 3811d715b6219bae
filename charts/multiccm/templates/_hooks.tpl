{{/* Takes a hook's name. Gives the annotations of what its Job needs, as JSON. */}}
{{- define "multiccm.hookAnnotations" -}}
{{- dict "helm.sh/hook" . "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" | toJson -}}
{{- end -}}

{{/* A Job that runs the image as a replica would. Takes root, hook, name, args as a YAML list, and storage. */}}
{{- define "multiccm.hookJob" }}
{{- $root := .root }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "multiccm.fullname" $root | trunc 56 | trimSuffix "-" }}-{{ .name }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- include "multiccm.labels" $root | nindent 4 }}
  annotations:
    helm.sh/hook: {{ .hook }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 180
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        {{- /* With the replicas' name, their Service, disruption budget and anti-affinity would count this pod. */}}
        {{- merge (dict "app.kubernetes.io/name" "multiccm-hook") (include "multiccm.labels" $root | fromYaml) (default dict $root.Values.podLabels) | toYaml | nindent 8 }}
      {{- with $root.Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      restartPolicy: Never
      {{- include "multiccm.podSettings" $root | nindent 6 }}
      {{- with (include "multiccm.affinity" $root | fromYaml).nodeAffinity }}
      affinity:
        nodeAffinity:
          {{- toYaml . | nindent 10 }}
      {{- end }}
      {{- with .storage.initContainers }}
      initContainers:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: {{ .name }}
          {{- include "multiccm.containerSettings" $root | nindent 10 }}
          args:
            {{- trim .args | nindent 12 }}
          {{- with $root.Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with .storage.mounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with .storage.volumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end -}}
