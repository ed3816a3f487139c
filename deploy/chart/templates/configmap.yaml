{{- $kafka := `(?m)^\s*(\[\s*["']?kafka["']?\s*\]|["']?kafka["']?\s*(\.\s*["']?brokers|=\s*\{[^\n]*brokers))` }}
{{- if and .Values.config (not (trimPrefix "\ufeff" .Values.config | regexMatch $kafka)) }}
{{- fail "config has no [kafka] section. The embedded log is a file on one machine, which pods neither share nor keep: add [kafka] with its brokers" }}
{{- end }}
{{- if .Values.config }}{{ include "walrace.requireCoverage" . }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "walrace.name" . }}
  labels:
    {{- include "walrace.labels" . | nindent 4 }}
data:
  walrace.toml: {{ required "config is empty: add --set-file config=walrace.toml" .Values.config | toJson }}
  {{- range $name, $text := .Values.files }}
  {{ quote $name }}: {{ toJson $text }}
  {{- end }}
