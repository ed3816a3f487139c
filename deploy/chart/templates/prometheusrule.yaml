{{- if .Values.prometheusRule.enabled }}
{{- $rules := .Files.Get "monitoring/alerts.yaml" }}
{{- $rules = replace `job=~".*walrace.*"` (printf `job="%s/%s"` .Release.Namespace (include "walrace.name" .)) $rules }}
{{- $rules = replace "docs/runbook.md" .Values.prometheusRule.runbookUrl $rules }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "walrace.name" . }}
  labels:
    {{- merge (include "walrace.labels" . | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  {{- fromYaml $rules | toYaml | nindent 2 }}
{{- end }}
