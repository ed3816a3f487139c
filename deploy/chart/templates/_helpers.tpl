{{/* Short enough for "-capture-" and the name of a split entry to follow. */}}
{{- define "walrace.name" -}}
{{- $name := contains "walrace" .Release.Name | ternary .Release.Name (printf "%s-walrace" .Release.Name) -}}
{{- if gt (len $name) 34 -}}
{{- printf "%s-%s" (trunc 27 $name | trimSuffix "-") (sha256sum $name | trunc 6) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end -}}

{{- define "walrace.selector" -}}
app.kubernetes.io/name: walrace
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "walrace.labels" -}}
{{ include "walrace.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* As JSON: each Deployment's settings, with its `args`, by its component name. */}}
{{- define "walrace.components" -}}
{{- $all := dict -}}
{{- range $role, $subjects := dict "capture" "publications" "apply" "subscriptions" -}}
{{- $section := get $.Values $role -}}
{{- if $section.enabled -}}
{{- range $name, $own := $section.split | default (dict "" dict) -}}
{{- $settings := mergeOverwrite (deepCopy $.Values.defaults) (omit $section "split" | deepCopy) (deepCopy $own) -}}
{{- $_ := set $settings "args" (concat (list $role) (get $own $subjects | default list)) -}}
{{- $_ := set $all (list $role $name | compact | join "-") $settings -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- toJson $all -}}
{{- end -}}
