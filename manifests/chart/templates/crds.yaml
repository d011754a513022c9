{{- /* Not in crds/, which Helm never upgrades. They outlive the release, and every reservation with them. */}}
{{- range splitList "\n---\n" (.Files.Get "definitions.yaml") }}
{{- $definition := fromYaml . }}
{{- if $definition.kind }}
{{- $_ := set $definition.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $definition }}
{{- end }}
{{- end }}
