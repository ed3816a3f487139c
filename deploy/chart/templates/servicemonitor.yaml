{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "walrace.name" . }}
  labels:
    {{- merge (include "walrace.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "walrace.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      # The alerts and the dashboard tell deployments apart by `job`.
      relabelings:
        - {targetLabel: job, replacement: "{{ .Release.Namespace }}/{{ include "walrace.name" . }}"}
{{- end }}
