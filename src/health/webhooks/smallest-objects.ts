const LABELS = { app: 'shipstep-dry-run' }
const RESOURCES = { cpu: '100m', memory: '64Mi' }
// Pod Security and quotas are checked before the validating webhooks are called, so this Pod meets their demands.
const POD = {
  securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
  containers: [
    {
      name: 'main',
      image: 'registry.invalid/dry-run:1',
      resources: { requests: RESOURCES, limits: RESOURCES },
      securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
    },
  ],
}
const WORKLOAD = {
  spec: { selector: { matchLabels: LABELS }, template: { metadata: { labels: LABELS }, spec: POD } },
}

/** The least that makes an object of a common kind valid, for a dry run. The simplest kinds come first. */
export const SMALLEST_OBJECTS: Record<string, object | undefined> = {
  ConfigMap: {},
  ServiceAccount: {},
  Secret: {},
  Namespace: {},
  Pod: { spec: POD },
  Service: { spec: { clusterIP: 'None', ports: [{ port: 80 }] } },
  Ingress: { spec: { rules: [{ host: 'shipstep-dry-run.invalid' }] } },
  PersistentVolumeClaim: {
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
  },
  Deployment: WORKLOAD,
  StatefulSet: WORKLOAD,
  DaemonSet: WORKLOAD,
  Job: { spec: { template: { spec: { ...POD, restartPolicy: 'Never' } } } },
}
