apiVersion: v1
kind: ConfigMap
metadata:
  name: scheduler
data:
  scheduler.yaml: |
    nodePreference: {{ .Values.scheduler.nodePreference }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: dcgm-metrics
data:
  dcgm-metrics.csv: |
  {{- range .Values.monitoring.metrics }}
    {{ . }}, gauge, DCGM field {{ . }}.
  {{- end }}
