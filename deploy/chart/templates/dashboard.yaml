{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "walrace.name" . }}-dashboard
  labels:
    {{- merge (include "walrace.labels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  walrace.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
