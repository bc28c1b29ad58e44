import type { ManifestRule } from './support/rule.ts'

/**
 * Each row has the API version, the minor version of Kubernetes that removed it, its successor, and its kinds if only
 * some were removed.
 */
const REMOVALS: [apiVersion: string, minor: number, successor: string | null, kinds?: string][] = [
  ['extensions/v1beta1', 16, 'apps/v1', 'DaemonSet Deployment ReplicaSet'],
  ['extensions/v1beta1', 16, 'networking.k8s.io/v1', 'NetworkPolicy'],
  ['extensions/v1beta1', 16, null, 'PodSecurityPolicy'],
  ['apps/v1beta1', 16, 'apps/v1'],
  ['apps/v1beta2', 16, 'apps/v1'],
  ['extensions/v1beta1', 22, 'networking.k8s.io/v1', 'Ingress'],
  ['networking.k8s.io/v1beta1', 22, 'networking.k8s.io/v1', 'Ingress IngressClass'],
  [
    'admissionregistration.k8s.io/v1beta1',
    22,
    'admissionregistration.k8s.io/v1',
    'MutatingWebhookConfiguration ValidatingWebhookConfiguration',
  ],
  ['apiextensions.k8s.io/v1beta1', 22, 'apiextensions.k8s.io/v1'],
  ['apiregistration.k8s.io/v1beta1', 22, 'apiregistration.k8s.io/v1'],
  ['certificates.k8s.io/v1beta1', 22, 'certificates.k8s.io/v1', 'CertificateSigningRequest'],
  ['coordination.k8s.io/v1beta1', 22, 'coordination.k8s.io/v1', 'Lease'],
  ['rbac.authorization.k8s.io/v1beta1', 22, 'rbac.authorization.k8s.io/v1'],
  ['scheduling.k8s.io/v1beta1', 22, 'scheduling.k8s.io/v1', 'PriorityClass'],
  ['storage.k8s.io/v1beta1', 22, 'storage.k8s.io/v1', 'CSIDriver CSINode StorageClass VolumeAttachment'],
  ['autoscaling/v2beta1', 25, 'autoscaling/v2'],
  ['batch/v1beta1', 25, 'batch/v1'],
  ['discovery.k8s.io/v1beta1', 25, 'discovery.k8s.io/v1'],
  ['events.k8s.io/v1beta1', 25, 'events.k8s.io/v1'],
  ['node.k8s.io/v1beta1', 25, 'node.k8s.io/v1'],
  ['policy/v1beta1', 25, 'policy/v1', 'PodDisruptionBudget'],
  ['policy/v1beta1', 25, null, 'PodSecurityPolicy'],
  ['autoscaling/v2beta2', 26, 'autoscaling/v2'],
  ['flowcontrol.apiserver.k8s.io/v1beta1', 26, 'flowcontrol.apiserver.k8s.io/v1'],
  ['storage.k8s.io/v1beta1', 27, 'storage.k8s.io/v1', 'CSIStorageCapacity'],
  ['flowcontrol.apiserver.k8s.io/v1beta2', 29, 'flowcontrol.apiserver.k8s.io/v1'],
  ['flowcontrol.apiserver.k8s.io/v1beta3', 32, 'flowcontrol.apiserver.k8s.io/v1'],
]

export const removedApi: ManifestRule = {
  id: 'removed-api',
  check({ manifest: { apiVersion, kind }, delivery: { kubeVersion } }) {
    const minor = Number(kubeVersion?.split('.')[1])
    return REMOVALS.filter(
      ([version, since, , kinds]) =>
        version === apiVersion && since <= minor && (kinds?.split(' ').includes(kind) ?? true),
    ).map(([, since, successor]) => ({
      severity: 'error',
      message: `Kubernetes 1.${since} removed ${kind} from ${apiVersion}.`,
      fix: successor
        ? `Move it to ${successor}, whose fields may differ.`
        : 'Delete it. The kind has no successor.',
      at: ['apiVersion'],
    }))
  },
}
