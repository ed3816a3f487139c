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

{{- define "walrace.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end -}}

{{/* Fails unless the entries of each `split` together list exactly what the configuration has. */}}
{{- define "walrace.requireCoverage" -}}
{{- range $role, $subjects := dict "capture" "publications" "apply" "subscriptions" -}}
{{- $section := get $.Values $role -}}
{{- if and $section.enabled $section.split -}}
{{- $config := trimPrefix "\ufeff" $.Values.config | fromToml -}}
{{- with $config.Error -}}
{{- fail (printf "Helm cannot read config, to see whether %s.split runs all of it; look for the mistake with `walrace check --offline`, and keep each inline table on one line" $role) -}}
{{- end -}}
{{- $configured := get $config $subjects | default dict -}}
{{- $listed := list -}}
{{- range $entry, $own := $section.split -}}
{{- range get $own $subjects -}}
{{- if not (hasKey $configured .) -}}
{{- fail (printf "%s.split.%s lists %q, which is not among the %s of config" $role $entry . $subjects) -}}
{{- end -}}
{{- $listed = append $listed . -}}
{{- end -}}
{{- end -}}
{{- range $name, $_ := $configured -}}
{{- if not (has $name $listed) -}}
{{- fail (printf "no pod would run %q: add it to the %s of an entry of %s.split" $name $subjects $role) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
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
