import type { Manifest, Metadata, NamespacedName, ObjectId } from './object.ts'

// The labels and annotations by which Helm knows the objects of a release, and those that it must keep.

const RELEASE_NAME = 'meta.helm.sh/release-name'
const RELEASE_NAMESPACE = 'meta.helm.sh/release-namespace'
const MANAGED_BY = 'app.kubernetes.io/managed-by'
/** The label selector for the objects of all releases. */
export const MANAGED_BY_HELM = `${MANAGED_BY}=Helm`
export const RESOURCE_POLICY = 'helm.sh/resource-policy'

export function helmOwnerMetadata({
  name,
  namespace,
}: NamespacedName): Required<Pick<Metadata, 'labels' | 'annotations'>> {
  return {
    labels: { [MANAGED_BY]: 'Helm' },
    annotations: { [RELEASE_NAME]: name, [RELEASE_NAMESPACE]: namespace },
  }
}

export function withMetadata<T extends Manifest>(object: T, { labels, annotations }: Partial<Metadata>): T {
  const { metadata } = object
  return {
    ...object,
    metadata: {
      ...metadata,
      ...(labels && { labels: { ...metadata.labels, ...labels } }),
      annotations: { ...metadata.annotations, ...annotations },
    },
  }
}

export function helmOwner({ annotations = {} }: Metadata): NamespacedName | undefined {
  const { [RELEASE_NAME]: name, [RELEASE_NAMESPACE]: namespace = '' } = annotations
  return name ? { name, namespace } : undefined
}

export function isOwnedByRelease(metadata: Metadata, { name, namespace }: NamespacedName): boolean {
  const owner = helmOwner(metadata)
  return metadata.labels?.[MANAGED_BY] === 'Helm' && owner?.name === name && owner.namespace === namespace
}

/**
 * Whether an upgrade keeps the object, which takes exactly `keep` on the live object. An uninstall instead reads the manifest, and
 * ignores letter case.
 */
export function isKeptByUpgrade({ annotations }: Metadata): boolean {
  return annotations?.[RESOURCE_POLICY] === 'keep'
}

export function isKeptByUninstall({ annotations }: Metadata): boolean {
  return annotations?.[RESOURCE_POLICY]?.trim().toLowerCase() === 'keep'
}

/** Encodes an object's Helm ownership for the ledger: `namespace/name`, `/` for Helm's label alone, or '' for none. */
export function encodeHelmOwner(metadata: Metadata): string {
  const owner = helmOwner(metadata)
  if (owner) return `${owner.namespace}/${owner.name}`
  return metadata.labels?.[MANAGED_BY] === 'Helm' ? '/' : ''
}

/** Returns a merge patch of metadata that restores the ownership which `encodeHelmOwner` recorded. */
export function helmOwnerPatch(encodedOwner: string): object {
  const [namespace, name] = encodedOwner.split('/')
  return {
    labels: { [MANAGED_BY]: encodedOwner ? 'Helm' : null },
    annotations: { [RELEASE_NAME]: name || null, [RELEASE_NAMESPACE]: namespace || null },
  }
}

export function isHelmHook({ metadata }: Manifest): boolean {
  return metadata.annotations?.['helm.sh/hook'] !== undefined
}

/** The type of the Secrets in which Helm stores releases. */
export const RELEASE_SECRET_TYPE = 'helm.sh/release.v1'

/** A release, as the subject of a finding or a remedy. */
export function releaseId({ namespace, name }: NamespacedName): ObjectId {
  return { group: 'helm.sh', kind: 'Release', namespace, name }
}
