{{/* Takes the root and a shard. Fails if the cluster lacks something that the shard refers to. */}}
{{- define "multiccm.checkReferences" -}}
{{- $namespace := (first .).Release.Namespace -}}
{{- $shard := last . -}}
{{- $hint := "Create it first, or set verifyReferences to false" -}}

{{- with $name := $shard.values.credentials.secretName -}}
  {{- $at := printf "%s.credentials.secretName: the Secret %s/%s" $shard.path $namespace $name -}}
  {{- $secret := lookup "v1" "Secret" $namespace $name -}}
  {{- if not $secret }}{{ fail (printf "%s does not exist. %s" $at $hint) }}{{ end -}}
  {{- range $shard.secretKeys -}}
    {{- if not (hasKey (default dict $secret.data) .) }}{{ fail (printf "%s has no key %q" $at .) }}{{ end -}}
  {{- end -}}
  {{- with $shard.secretKey -}}
    {{- if not (default dict $secret.data | keys | join "\n" | regexMatch (print "(?m)" .pattern)) -}}
      {{- fail (printf "%s needs a key %s" $at .description) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- range $shard.namedSecrets -}}
  {{- if not (lookup "v1" "Secret" .namespace .name) -}}
    {{- fail (printf "%s names the Secret %s/%s, which does not exist. %s" $shard.path .namespace .name $hint) -}}
  {{- end -}}
{{- end -}}

{{- range $source, $ref := $shard.values.configFrom -}}
  {{- $kind := eq $source "secretKeyRef" | ternary "Secret" "ConfigMap" -}}
  {{- $at := printf "%s.configFrom.%s: the %s %s/%s" $shard.path $source $kind $namespace $ref.name -}}
  {{- $object := lookup "v1" $kind $namespace $ref.name -}}
  {{- if not $object }}{{ fail (printf "%s does not exist. %s" $at $hint) }}{{ end -}}
  {{- $data := default dict $object.data -}}
  {{- if hasKey $data $ref.key -}}
    {{- $text := get $data $ref.key -}}
    {{- include "multiccm.checkFileNamesCredentials" (list $shard (eq $kind "Secret" | ternary (b64dec $text) $text)) -}}
  {{- else if not (hasKey (default dict $object.binaryData) $ref.key) -}}
    {{- fail (printf "%s has no key %q" $at $ref.key) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes a shard and its file. A shard that missed its Secret could fall back on another account's role. */}}
{{- define "multiccm.checkFileNamesCredentials" -}}
{{- $shard := first . -}}
{{- with $shard.fileMustName -}}
  {{- if not (contains .path (last $)) -}}
    {{- fail (printf "%s.credentials.secretName would go unused: with several shards of type %s, the file must set %s to %s" $shard.path $shard.type .key .path) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
