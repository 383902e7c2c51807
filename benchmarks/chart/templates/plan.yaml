apiVersion: v1
kind: ConfigMap
metadata:
  name: plan
data:
{{- range $name, $pool := .Values.pools }}
  nodes.{{ $name }}.json: |
    {
      "nodes": [
      {{- range $index, $node := $pool.nodes }}{{ if $index }},{{ end }}
        {{ $node | quote }}
      {{- end }}
      ],
      "labels": {{ merge (dict "pool" $name "nvidia.com/mig.config" ($pool.mig | default "all-disabled")) $pool.labels | toJson }},
      "taints": {{ $pool.taints | default list | toJson }}
    }
{{- end }}
