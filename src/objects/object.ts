export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration'

/** The most that an object's annotation keys and values may add up to, in UTF-8 bytes. */
export const ANNOTATION_LIMIT = 262_144

export interface FieldsV1 {
  [element: string]: FieldsV1
}

export interface ManagedFieldsEntry {
  manager: string
  operation: 'Apply' | 'Update'
  apiVersion: string
  time?: string
  subresource?: string
  fieldsType?: string
  fieldsV1?: FieldsV1
}

export interface Metadata {
  name: string
  namespace?: string
  labels?: Record<string, string>
  annotations?: Record<string, string>
}

export interface LiveMetadata extends Metadata {
  uid: string
  resourceVersion: string
  creationTimestamp: string
  generation?: number
  deletionTimestamp?: string
  finalizers?: string[]
  managedFields?: ManagedFieldsEntry[]
  ownerReferences?: { apiVersion: string; kind: string; name: string; uid: string; controller?: boolean }[]
}

/** An object as somebody wrote it. */
export interface Manifest {
  apiVersion: string
  kind: string
  metadata: Metadata
  [field: string]: unknown
}

/** An object as the API server holds it. */
export interface LiveObject extends Manifest {
  metadata: LiveMetadata
}

/** What identifies an object in every API version. The core group and no namespace are both ''. */
export interface ObjectId {
  group: string
  kind: string
  namespace: string
  name: string
}

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')))
}

export function idOf({ apiVersion, kind, metadata }: Manifest): ObjectId {
  return { group: groupOf(apiVersion), kind, namespace: metadata.namespace ?? '', name: metadata.name }
}

export function objectId({ group, kind }: GroupKind, namespace: string, name: string): ObjectId {
  return { group, kind, namespace, name }
}

export function keyOf({ group, kind, namespace, name }: ObjectId): string {
  return `${group}/${kind}/${namespace}/${name}`
}

export function idFromKey(key: string): ObjectId {
  const [group = '', kind = '', namespace = '', name = ''] = key.split('/')
  return { group, kind, namespace, name }
}

export function kindKeyOf({ group, kind }: Pick<ObjectId, 'group' | 'kind'>): string {
  return `${group}/${kind}`
}

export function versionOf(apiVersion: string): string {
  return apiVersion.slice(apiVersion.indexOf('/') + 1)
}

export function describeObject({ kind, namespace, name }: Omit<ObjectId, 'group'>): string {
  return namespace ? `${kind} ${namespace}/${name}` : `${kind} ${name}`
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

export function lastAppliedOf(metadata: Metadata): string | undefined {
  return metadata.annotations?.[LAST_APPLIED]
}

/** Returns the size that the API server compares with ANNOTATION_LIMIT. */
export function annotationBytes(annotations: Record<string, string> = {}): number {
  return Object.entries(annotations).reduce(
    (total, [key, value]) => total + Buffer.byteLength(key) + Buffer.byteLength(value),
    0,
  )
}

export interface NamespacedName {
  name: string
  namespace: string
}

export function namespacedName({ namespace, name }: NamespacedName): string {
  return `${namespace}/${name}`
}

export function parseNamespacedName(text: string): NamespacedName {
  const [namespace = '', name = ''] = text.split('/')
  return { namespace, name }
}

export type GroupKind = Pick<ObjectId, 'group' | 'kind'>
