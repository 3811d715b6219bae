{{- /* Renders nothing. It refuses what the schema cannot, or could not explain. */ -}}
{{- $shards := include "multiccm.shards" . | fromJson -}}
{{- $does := include "multiccm.behaviour" . | fromJson -}}

{{- if and (include "multiccm.isOn" (list . "enabled")) (not $shards) (not .Values.guard.enabled) -}}
  {{- fail "providers: no provider is enabled. Set providers.SHARD.enabled, or guard.enabled for the guard alone" -}}
{{- end -}}

{{- $replaced := dict -}}
{{- range $name, $shard := $shards -}}
  {{- if eq $name "vsphere-paravirtual" -}}
    {{- fail "providers.vsphere-paravirtual is not supported: guest clusters of a Supervisor need the stock vSphere CPI" -}}
  {{- end -}}
  {{- if not .hasCredentials -}}
    {{- fail (printf "%s.credentials is missing: set secretName, or namedSecrets for Secrets that the file names, or ambient: true if the shard needs no Secret" .path) -}}
  {{- end -}}
  {{- if and .values.soleOwner (not .alone) -}}
    {{- fail (printf "%s.soleOwner: another shard of type %s is enabled" .path .type) -}}
  {{- end -}}
  {{- with .values.replaceLease -}}
    {{- if hasKey $replaced . -}}
      {{- fail (printf "%s.replaceLease: %s replaces %q already" $shard.path (get $replaced .) .) -}}
    {{- else if not $does.leases -}}
      {{- fail (printf "%s.replaceLease cannot keep a stock CCM out while args.leader-elect is false" $shard.path) -}}
    {{- end -}}
    {{- $_ := set $replaced . $shard.path -}}
  {{- end -}}
  {{- if .text }}{{ include "multiccm.checkFileNamesCredentials" (list $shard .text) }}{{ end -}}
{{- end -}}

{{- range $flag, $value := dict
  "enabled-providers" "providers" "cloud-provider" "providers"
  "provider-config" "providers.SHARD.config" "cloud-config" "providers.SHARD.config"
  "node-selector" "providers.SHARD.nodeSelector" "replace-lease" "providers.SHARD.replaceLease"
  "sole-owner" "providers.SHARD.soleOwner" "secure-port" "port" "master" "apiServer"
  "stock-ccm" "providers.SHARD.stockCCM" "pod-cidr" "providers.SHARD.podCIDRs" "out-of-service-taint" "providers.SHARD.outOfServiceTaint"
  "leader-elect-resource-namespace" "leaseNamespace"
-}}
  {{- if include "multiccm.flagValues" (list $ $flag) | fromJsonArray -}}
    {{- fail (printf "args.%s: set %s instead" $flag $value) -}}
  {{- end -}}
{{- end -}}

{{- /* Only a build with further backends can have further flags. */ -}}
{{- $binary := .Files.Get "flags.yaml" | fromYaml -}}
{{- $builtIn := true -}}
{{- range $shards -}}
  {{- $known := has .type $binary.types -}}
  {{- if and .stock (not $known) (not .values.stockCCM.schemes) -}}
    {{- fail (printf "%s.stockCCM.schemes is missing: %s is no built-in type, so list the schemes of its providerIDs" .path .type) -}}
  {{- end -}}
  {{- $builtIn = and $builtIn (or $known .stock) -}}
{{- end -}}
{{- range $flag, $_ := .Values.args -}}
  {{- range include "multiccm.flagValues" (list $ $flag) | fromJsonArray -}}
    {{- $kind := get $binary.flags $flag -}}
    {{- if and $builtIn (not $kind) -}}
      {{- fail (printf "args.%s: multiccm has no such flag. `multiccm --help` lists them" $flag) -}}
    {{- end -}}
    {{- $form := dig $kind dict $binary.forms -}}
    {{- if and $form (not (regexMatch $form.pattern .)) -}}
      {{- fail (printf "args.%s is %q: want %s" $flag . $form.description) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- range $name, $value := .Values.env -}}
  {{- if and $value (not (kindIs "map" $value)) (regexMatch "(PASSWORD|CLIENT_SECRET|SECRET_ACCESS_KEY|SESSION_TOKEN)$" $name) -}}
    {{- fail (printf "env.%s would show a credential in the Deployment: use valueFrom.secretKeyRef" $name) -}}
  {{- end -}}
{{- end -}}

{{- if and $shards $does.writes (not $does.leases) (gt (int .Values.replicas) 1) -}}
  {{- fail "replicas: all of them would act at once, as args.leader-elect is false. Set replicas to 1" -}}
{{- end -}}

{{- /* Every cluster has kube-system, so finding it tells a cluster from `helm template`. */ -}}
{{- if and $shards .Values.verifyReferences (lookup "v1" "Namespace" "" "kube-system") -}}
  {{- range $shards }}{{ include "multiccm.checkReferences" (list $ .) }}{{ end -}}
{{- end -}}
