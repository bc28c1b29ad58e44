{{- $name := include "shipstep.name" . }}
{{- $modules := .Values.modulesConfigMap | default (ternary "" (printf "%s-modules" $name) (empty .Values.modules)) }}
{{- if and .Values.sync (ne .Values.mode "job") }}{{ fail "sync needs the mode job, since a hook runs around a deploy that something else makes" }}{{ end }}
{{- range $phase := ternary (list "") (list "pre" "post") (eq .Values.mode "job") }}
{{- with $ }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so new values make a new one. */}}
  name: {{ $name }}-{{ $phase | default (list .Values .Chart.Version | toJson | sha256sum | trunc 8) }}
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: shipstep
  {{- if eq .Values.mode "helm-hooks" }}
  annotations:
    helm.sh/hook: {{ $phase }}-install,{{ $phase }}-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
  {{- else if eq .Values.mode "argocd-hooks" }}
  annotations:
    argocd.argoproj.io/hook: {{ title $phase }}Sync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
  {{- end }}
spec:
  backoffLimit: {{ .Values.backoffLimit }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: shipstep
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      # For the steps' clean-ups, and for an atomic release to roll back.
      terminationGracePeriodSeconds: {{ if .Values.sync }}660{{ else }}300{{ end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      {{- if .Values.sync }}
      # helmfile writes the dependencies of a chart into its folder, and the root is read-only.
      initContainers:
        - name: copy
          {{- include "shipstep.container" . | nindent 10 }}
          command: [cp, -R, /platform/., /work]
          volumeMounts:
            - { name: work, mountPath: /work }
      {{- end }}
      containers:
        - name: shipstep
          {{- include "shipstep.container" . | nindent 10 }}
          {{- if .Values.sync }}
          workingDir: /work
          {{- end }}
          args:
            - up
            {{- if .Values.sync }}
            - --verify
            - --or-sync
            {{- else }}
            - --no-sync
            {{- end }}
            - --state-namespace={{ include "shipstep.stateNamespace" . }}
            - --lock-timeout=5m
            {{- with $phase }}
            - --phase={{ . }}
            {{- end }}
            {{- with .Values.from }}
            - {{ printf "--from=%s" . | quote }}
            {{- end }}
            {{- with .Values.to }}
            - {{ printf "--to=%s" . | quote }}
            {{- end }}
            {{- if $modules }}
            - --upgrades=/upgrades
            {{- end }}
            {{- if or .Values.ownApplication (eq .Values.mode "argocd-hooks") }}
            - {{ required "Set ownApplication to the Application that holds this chart" .Values.ownApplication | printf "--own-application=%s" | quote }}
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          {{- /* Helm would otherwise take the Job's own namespace, and install such a release a second time. */}}
          {{- $env := .Values.env | default list }}
          {{- if .Values.sync }}{{ $env = prepend $env (dict "name" "HELM_NAMESPACE" "value" (.Values.defaultNamespace | default "default")) }}{{ end }}
          env: {{ toJson $env }}
          envFrom: {{ toJson .Values.envFrom }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.sync }}
            - { name: work, mountPath: /work }
            {{- end }}
            {{- if $modules }}
            - { name: modules, mountPath: /upgrades, readOnly: true }
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- if .Values.sync }}
        - { name: work, emptyDir: {} }
        {{- end }}
        {{- if $modules }}
        - { name: modules, configMap: { name: {{ quote $modules }} } }
        {{- end }}
{{- end }}
{{- end }}
