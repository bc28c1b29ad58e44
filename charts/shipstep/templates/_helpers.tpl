{{- define "shipstep.name" -}}
{{- if contains "shipstep" .Release.Name }}{{ .Release.Name | trunc 53 }}{{ else }}{{ .Release.Name | trunc 44 }}-shipstep{{ end -}}
{{- end }}

{{- define "shipstep.stateNamespace" -}}
{{ .Values.stateNamespace | default .Release.Namespace }}
{{- end }}

{{/* A hook runs before the release's ordinary objects exist, so all that it needs is an earlier hook. */}}
{{- define "shipstep.supportMetadata" -}}
labels:
  app.kubernetes.io/name: shipstep
{{- if eq .Values.mode "helm-hooks" }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade,post-install,post-upgrade
  helm.sh/hook-weight: "-1"
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- else if eq .Values.mode "argocd-hooks" }}
annotations:
  argocd.argoproj.io/hook: PreSync
  argocd.argoproj.io/sync-wave: "-1"
  argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
{{- end }}
{{- end }}

{{- define "shipstep.binding" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "shipstep.name" . }}
    namespace: {{ .Release.Namespace }}
{{- end }}

{{- define "shipstep.container" -}}
image: {{ required "Set image to one that you have built from shipstep's Dockerfile" .Values.image | quote }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}
