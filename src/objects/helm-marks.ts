import type { Manifest, Metadata } from './object.ts'

// How Helm marks an object as a release's, and how people tell it to leave one alone.

const RELEASE_NAME = 'meta.helm.sh/release-name'
const RELEASE_NAMESPACE = 'meta.helm.sh/release-namespace'
const MANAGED_BY = 'app.kubernetes.io/managed-by'
export const RESOURCE_POLICY = 'helm.sh/resource-policy'

interface Owner {
  name: string
  namespace: string
}

export function marksOf({ name, namespace }: Owner): Required<Pick<Metadata, 'labels' | 'annotations'>> {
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

export function markedOwner({ annotations = {} }: Metadata): Owner | undefined {
  const { [RELEASE_NAME]: name, [RELEASE_NAMESPACE]: namespace = '' } = annotations
  return name ? { name, namespace } : undefined
}

export function isMarkedFor(metadata: Metadata, { name, namespace }: Owner): boolean {
  const owner = markedOwner(metadata)
  return metadata.labels?.[MANAGED_BY] === 'Helm' && owner?.name === name && owner.namespace === namespace
}

/** An upgrade looks at the live object, and an uninstall at the manifest, in any letter case. */
export function isKeptByUpgrade({ annotations }: Metadata): boolean {
  return annotations?.[RESOURCE_POLICY] === 'keep'
}

export function isKeptByUninstall({ annotations }: Metadata): boolean {
  return annotations?.[RESOURCE_POLICY]?.trim().toLowerCase() === 'keep'
}

/** Whose it is, in a few bytes: `namespace/name`, `/` for Helm's label alone, or '' for no mark at all. */
export function ownerNote(metadata: Metadata): string {
  const owner = markedOwner(metadata)
  if (owner) return `${owner.namespace}/${owner.name}`
  return metadata.labels?.[MANAGED_BY] === 'Helm' ? '/' : ''
}

/** A merge patch of metadata that puts the marks back as `ownerNote` found them. */
export function marksFromNote(note: string): object {
  const [namespace, name] = note.split('/')
  return {
    labels: { [MANAGED_BY]: note ? 'Helm' : null },
    annotations: { [RELEASE_NAME]: name || null, [RELEASE_NAMESPACE]: namespace || null },
  }
}

export function isHelmHook({ metadata }: Manifest): boolean {
  return metadata.annotations?.['helm.sh/hook'] !== undefined
}
