{{- /* The names are fixed, because a management cluster has one unmoor. */ -}}

{{- define "unmoor.labels" -}}
app.kubernetes.io/name: unmoor
{{- end }}

{{- define "unmoor.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "unmoor.labels" . | nindent 2 }}
{{- end }}

{{- /* The name of a shard's Deployment and Lease. */ -}}
{{- define "unmoor.name" -}}
unmoor{{ with . }}-{{ . }}{{ end }}
{{- end }}

{{- define "unmoor.image" -}}
{{- $repository := required "image.repository is required: build the image with `make image`, push it, and name it here" .Values.image.repository }}
{{- if .Values.image.digest }}{{ $repository }}@{{ .Values.image.digest }}
{{- else }}{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}
{{- end }}
