import type { ManifestRule } from './support/rule.ts'

const BUILT_IN_KINDS: Record<string, string> = {
  '': `ConfigMap Endpoints LimitRange Namespace PersistentVolume PersistentVolumeClaim Pod PodTemplate
    ReplicationController ResourceQuota Secret Service ServiceAccount`,
  'admissionregistration.k8s.io': `MutatingWebhookConfiguration ValidatingAdmissionPolicy
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration`,
  'apiextensions.k8s.io': 'CustomResourceDefinition',
  'apiregistration.k8s.io': 'APIService',
  apps: 'DaemonSet Deployment ReplicaSet StatefulSet',
  autoscaling: 'HorizontalPodAutoscaler',
  batch: 'CronJob Job',
  'discovery.k8s.io': 'EndpointSlice',
  'networking.k8s.io': 'Ingress IngressClass NetworkPolicy',
  'node.k8s.io': 'RuntimeClass',
  policy: 'PodDisruptionBudget',
  'rbac.authorization.k8s.io': 'ClusterRole ClusterRoleBinding Role RoleBinding',
  'scheduling.k8s.io': 'PriorityClass',
  'storage.k8s.io': 'CSIDriver StorageClass',
}

export const kindCase: ManifestRule = {
  id: 'kind-case',
  check({ id: { group, kind }, definitions }) {
    const kinds = [
      ...(Object.hasOwn(BUILT_IN_KINDS, group) ? (BUILT_IN_KINDS[group]?.split(/\s+/) ?? []) : []),
      ...definitions.filter((it) => it.group === group).map((it) => it.kind),
    ]
    const meant = kinds.find((known) => known.toLowerCase() === kind.toLowerCase())
    if (!meant || kinds.includes(kind)) return []
    return [
      {
        severity: 'warning',
        message: `There is no kind ${kind}, since letter case counts.`,
        fix: `Write exactly:\nkind: ${meant}`,
        at: ['kind'],
      },
    ]
  },
}
