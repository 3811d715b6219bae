{{/*
The enabled shards as a JSON object, by name. Each has:

  values         what the user gave
  type           its backend
  path           its place in the values, for messages
  directory      where its "config" and "credentials" are mounted
  alone          whether it is the release's only shard of its type
  text           its file, if the chart stores one
  namedSecrets   the Secrets that it reads through the API
  env            variables that it needs
  hasCredentials whether its values say where they come from
  secretKey      {pattern, description} of a key that credentials.secretName must have
  secretKeys     keys that it must have by these very names
  loadBalancers  whether it may serve Services
  deletesNodes   whether it may delete Nodes
  stockEnv       variables that its stock CCM needs
  stock          its stock CCM, if it has one: see _stock.tpl

The template "multiccm.type.TYPE", in _type-TYPE.tpl, amends the shard that it is given.
Any other type gets what is set here.
*/}}
{{- define "multiccm.shards" -}}
{{- $names := include "multiccm.enabledShards" . | splitList "," | compact -}}
{{- $shards := dict -}}
{{- range $name := $names -}}
  {{- $values := merge (deepCopy (get $.Values.providers $name)) (dict "credentials" dict) -}}
  {{- $credentials := $values.credentials -}}
  {{- $type := splitList "-" $name | first -}}
  {{- $shard := dict
    "values" $values
    "type" $type
    "path" (print "providers." $name)
    "directory" (print "/etc/multiccm/" $name)
    "alone" true
    "text" (default "" $values.rawConfig)
    "namedSecrets" (default list $credentials.namedSecrets)
    "env" dict
    "stockEnv" dict
    "hasCredentials" (or $credentials.secretName $credentials.namedSecrets $credentials.ambient | empty | not)
    "loadBalancers" true
    "deletesNodes" true
  -}}
  {{- range without $names $name -}}
    {{- if eq $type (splitList "-" . | first) }}{{ $_ := set $shard "alone" false }}{{ end -}}
  {{- end -}}
  {{- if gt (list $values.config $values.rawConfig $values.configFrom | compact | len) 1 -}}
    {{- fail (printf "%s: give only one of config, rawConfig and configFrom" $shard.path) -}}
  {{- end -}}
  {{- $_ := include "multiccm.includeIfDefined" (list $ (print "multiccm.type." $type) $shard) -}}
  {{- if and $values.config (not $shard.text) -}}
    {{- fail (printf "%s.config: the chart cannot write a file for the type %q, so give rawConfig or configFrom" $shard.path $type) -}}
  {{- end -}}
  {{- if $values.stockCCM }}{{ $_ := include "multiccm.stock" $shard }}{{ end -}}
  {{- $_ := set $shards $name $shard -}}
{{- end -}}
{{- toJson $shards -}}
{{- end -}}

{{/*
Leads a shard to its mounted credentials when the chart does not write its file.
Takes shard, path, variable, and the file's own key for the path. A variable reaches
every shard of the type, so with several of them the file has to name the path.
*/}}
{{- define "multiccm.pointAtCredentials" -}}
{{- if .shard.alone -}}
  {{- $_ := set .shard.env .variable .path -}}
{{- else -}}
  {{- $_ := set .shard "fileMustName" (pick . "key" "path") -}}
{{- end -}}
{{- end -}}
