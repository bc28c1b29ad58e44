apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pipelines.platform.example.com
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: platform.example.com
  scope: Namespaced
  names: { kind: Pipeline, plural: pipelines }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                {{- range until (int (index .Values.sizes .Values.version).stages) }}
                stage{{ . }}:
                  type: object
                  description: Stage {{ . }} of the pipeline. It starts once the stage before it has passed.
                  properties:
                    image: { type: string, description: The image in which stage {{ . }} runs. }
                    retries: { type: integer, default: 3, description: How often stage {{ . }} is tried before the pipeline fails. }
                {{- end }}
