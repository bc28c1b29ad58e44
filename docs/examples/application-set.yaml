# Runs the chart's Job in each cluster, staging first. A failed Job leaves its Application Degraded, which holds back the
# next stage. The ApplicationSet controller needs progressive syncs enabled.
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: platform-upgrade
  namespace: argocd
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - clusters:
        selector:
          matchExpressions: [{ key: stage, operator: In, values: [staging, production] }]
  strategy:
    type: RollingSync
    rollingSync:
      steps:
        - matchExpressions: [{ key: stage, operator: In, values: [staging] }]
        - matchExpressions: [{ key: stage, operator: In, values: [production] }]
          maxUpdate: 25%
  template:
    metadata:
      name: "upgrade-{{ .nameNormalized }}"
      labels:
        stage: "{{ .metadata.labels.stage }}"
    spec:
      project: default
      destination: { server: "{{ .server }}", namespace: shipstep }
      syncPolicy:
        automated: { prune: true }
        syncOptions: [CreateNamespace=true]
      source:
        repoURL: https://git.example.com/platform/shipstep.git
        targetRevision: main
        path: charts/shipstep
        helm:
          releaseName: shipstep
          valuesObject:
            image: your-registry/platform:6.2.0
            # Without these two, the Job runs the steps alone, and deploys nothing. See the chart's values.yaml.
            sync: true
            clusterRole: cluster-admin
            from: 6.1.0
            to: 6.2.0
