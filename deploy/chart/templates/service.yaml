# For finding the pods, to scrape them or to reach the monitor of one.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "walrace.name" . }}
  labels:
    {{- include "walrace.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "walrace.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.http.port }}, targetPort: http}
