apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata:
  name: cluster-policy
  labels: {helm.sh/chart: "{{ .Chart.Name }}-v{{ .Chart.Version }}"}
spec:
  dcgm: {}
  gfd: {}
  nodeStatusExporter: {}
  operator: {}
  toolkit: {}
  driver: {upgradePolicy: {autoUpgrade: true}}
  daemonsets: {{ toJson .Values.daemonsets }}
  mig: {{ toJson .Values.mig }}
{{- range $component := list "migManager" "devicePlugin" "dcgmExporter" }}
  {{- $config := (get $.Values $component).config }}
  {{ $component }}:
    enabled: true
  {{- if and $config (or $config.name (eq $component "migManager")) }}
    config: {{ toJson (omit $config "create" (ternary "name" "" (empty $config.name))) }}
  {{- end }}
{{- end }}
{{- range $component := list "migManager" "devicePlugin" }}
  {{- with (get $.Values $component).config }}
    {{- if .create }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .name }}}
    {{- end }}
  {{- end }}
{{- end }}
