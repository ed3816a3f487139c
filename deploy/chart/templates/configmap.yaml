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
