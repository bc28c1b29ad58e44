{{- $name := include "shipstep.name" . }}
{{- $clusterName := printf "%s-%s" .Release.Namespace $name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  {{- include "shipstep.supportMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $clusterName }}
  namespace: {{ include "shipstep.stateNamespace" . }}
  {{- include "shipstep.supportMetadata" . | nindent 2 }}
rules:
  # RBAC cannot limit `create` by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [shipstep]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [shipstep-ledger]
    verbs: [get, patch]
  # To write backups, and to delete the oldest.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $clusterName }}
  namespace: {{ include "shipstep.stateNamespace" . }}
  {{- include "shipstep.supportMetadata" . | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $clusterName }} }
{{ include "shipstep.binding" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  {{- include "shipstep.supportMetadata" . | nindent 2 }}
rules: {{- concat .Values.clusterRules .Values.extraClusterRules | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  {{- include "shipstep.supportMetadata" . | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }} }
{{ include "shipstep.binding" . }}
{{- with .Values.clusterRole }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- /* The role of a binding cannot be changed. */}}
  name: {{ printf "%s-%s" $clusterName . | quote }}
  {{- include "shipstep.supportMetadata" $ | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote . }} }
{{ include "shipstep.binding" $ }}
{{- end }}
