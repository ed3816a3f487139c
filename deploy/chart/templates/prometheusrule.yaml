{{- if .Values.prometheusRule.enabled }}
{{- $rules := .Files.Get "monitoring/alerts.yaml" }}
{{- /* The file's rules miss a service that never started, or has been gone for a day. The chart knows that it is due. */}}
{{- range $role, $alert := dict "capture" "WalraceCaptureAbsent" "apply" "WalraceSubscriptionAbsent" }}
{{- if (get $.Values $role).enabled }}
{{- $expr := printf `absent_over_time(walrace_%s_active{job=~".*walrace.*"}[1d])` $role }}
{{- $notes := dict "summary" (printf "No instance of %s is running." $role) "runbook_url" (printf "docs/runbook.md#%s" (lower $alert)) }}
{{- $rules = printf "%s\n      - {alert: %s, expr: '%s', for: 5m, labels: {severity: critical}, annotations: %s}" $rules $alert $expr (toJson $notes) }}
{{- end }}
{{- end }}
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
