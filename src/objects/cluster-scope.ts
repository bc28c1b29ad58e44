import { parseCrd } from './crd.ts'
import { groupOf, kindKeyOf, type Manifest } from './object.ts'

/** Cluster-scoped kinds by API group: Kubernetes' own, then those of common add-ons. */
const CLUSTER_SCOPED: Record<string, string> = {
  '': 'ComponentStatus Namespace Node PersistentVolume',
  'admissionregistration.k8s.io': `MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration
    ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration`,
  'apiextensions.k8s.io': 'CustomResourceDefinition',
  'apiregistration.k8s.io': 'APIService',
  'authentication.k8s.io': 'SelfSubjectReview TokenReview',
  'authorization.k8s.io': 'SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview',
  'certificates.k8s.io': 'CertificateSigningRequest ClusterTrustBundle',
  'flowcontrol.apiserver.k8s.io': 'FlowSchema PriorityLevelConfiguration',
  'networking.k8s.io': 'IngressClass IPAddress ServiceCIDR',
  'node.k8s.io': 'RuntimeClass',
  policy: 'PodSecurityPolicy',
  'rbac.authorization.k8s.io': 'ClusterRole ClusterRoleBinding',
  'resource.k8s.io': 'DeviceClass DeviceTaintRule ResourceSlice',
  'scheduling.k8s.io': 'PriorityClass',
  'storage.k8s.io': 'CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass',

  'apiextensions.crossplane.io': 'CompositeResourceDefinition Composition',
  'gateway.networking.k8s.io': 'GatewayClass',
  'karpenter.k8s.aws': 'EC2NodeClass',
  'karpenter.sh': 'NodeClaim NodePool',
  'pkg.crossplane.io': 'Configuration Function Provider',
  'snapshot.storage.k8s.io': 'VolumeSnapshotClass VolumeSnapshotContent',
  'templates.gatekeeper.sh': 'ConstraintTemplate',
  'cert-manager.io': 'ClusterIssuer',
  'cilium.io': 'CiliumClusterwideNetworkPolicy',
  'external-secrets.io': 'ClusterExternalSecret ClusterSecretStore',
  'kyverno.io': 'ClusterCleanupPolicy ClusterPolicy',
}

/**
 * Returns a test for cluster-scoped objects that needs no cluster. A CRD among the manifests overrides the built-in
 * list, and an unknown kind counts as namespaced.
 */
export function clusterScopeTest(manifests: Manifest[]): (manifest: Manifest) => boolean {
  const known = new Map<string, boolean>()
  for (const [group, kinds] of Object.entries(CLUSTER_SCOPED)) {
    for (const kind of kinds.split(/\s+/)) known.set(`${group}/${kind}`, true)
  }
  for (const definition of manifests.flatMap((manifest) => parseCrd(manifest) ?? []))
    known.set(kindKeyOf(definition), !definition.namespaced)
  return ({ apiVersion, kind }) => known.get(`${groupOf(apiVersion)}/${kind}`) ?? false
}

/** Gives a manifest the namespace `fallback` if it names none. For a cluster-scoped kind, pass undefined to remove its namespace. */
export function inNamespace(manifest: Manifest, fallback: string | undefined): Manifest {
  const { namespace, ...rest } = manifest.metadata
  return {
    ...manifest,
    metadata: fallback === undefined ? rest : { ...rest, namespace: namespace || fallback },
  }
}
