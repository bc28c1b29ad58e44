{{- if .Values.modules }}
{{- if .Values.modulesConfigMap }}{{ fail "Set modules or modulesConfigMap, not both" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "shipstep.name" . }}-modules
  namespace: {{ .Release.Namespace }}
  {{- include "shipstep.supportMetadata" . | nindent 2 }}
data: {{- toYaml .Values.modules | nindent 2 }}
{{- end }}
