import { isDeepStrictEqual } from 'node:util'
import { isCrd } from './kinds.ts'
import { idOf, isRecord, type Manifest } from './object.ts'
import { listAt, textAt, valueAt } from './value-at.ts'

export interface Schema {
  type?: string
  properties?: Record<string, Schema>
  additionalProperties?: Schema | boolean
  items?: Schema
  default?: unknown
  nullable?: boolean
  [keyword: string]: unknown
}

export interface CrdVersion {
  name: string
  served?: boolean
  storage?: boolean
  subresources?: Record<string, unknown> | null
  schema?: { openAPIV3Schema?: Schema }
}

/** The parts of a CustomResourceDefinition's spec that shipstep reads. */
export interface CrdSpec {
  group: string
  kind: string
  plural: string
  namespaced: boolean
  versions: CrdVersion[]
  /** Without a conversion webhook, versions differ only in their schemas. */
  convertsByWebhook: boolean
}

/** Returns the spec of a CRD, or undefined for any other object. */
export function parseCrd(manifest: Manifest | undefined): CrdSpec | undefined {
  if (!manifest || !isCrd(idOf(manifest))) return undefined
  const text = (...path: string[]): string => textAt(manifest.spec, path) ?? ''
  return {
    group: text('group'),
    kind: text('names', 'kind'),
    plural: text('names', 'plural'),
    namespaced: text('scope') !== 'Cluster',
    versions: listAt(manifest.spec, ['versions']).filter(isRecord) as unknown as CrdVersion[],
    convertsByWebhook: text('conversion', 'strategy') === 'Webhook',
  }
}

export function hasVersion({ versions }: CrdSpec, version: string | undefined): boolean {
  return versions.some(({ name }) => name === version)
}

export function servedVersions({ versions }: CrdSpec): string[] {
  return versions.filter(({ served }) => served).map(({ name }) => name)
}

export function storageVersion({ versions }: CrdSpec): string | undefined {
  return versions.find(({ storage }) => storage)?.name
}

export function schemaOf({ versions }: CrdSpec, version: string | undefined): Schema | undefined {
  return versions.find(({ name }) => name === version)?.schema?.openAPIV3Schema
}

/** The API versions, as `group/version`, that `next` no longer has at all. */
export function droppedApiVersions(old: CrdSpec, next: CrdSpec): string[] {
  return old.versions.filter(({ name }) => !hasVersion(next, name)).map(({ name }) => `${old.group}/${name}`)
}

/** The version to store objects in before `next` is applied. Undefined if only a webhook could convert to it. */
export function migrationVersion(old: CrdSpec, next: CrdSpec): string | undefined {
  if (hasVersion(next, storageVersion(old))) return storageVersion(old)
  const wanted = storageVersion(next)
  return hasVersion(old, wanted) || !(old.convertsByWebhook || next.convertsByWebhook) ? wanted : undefined
}

/**
 * Lists the evidence that `copy` is older than the live CRD: a subresource that it lacks, or a served version that is
 * newer than all of its own.
 */
export function evidenceOfOlderCrd(copy: CrdSpec, live: CrdSpec): string[] {
  const newer = servedVersions(live).filter((version) =>
    copy.versions.every(({ name }) => isNewerVersion(version, name)),
  )
  const subresources = live.versions.flatMap(({ name, subresources }) => {
    const own = copy.versions.find((version) => version.name === name)
    return Object.keys(subresources ?? {})
      .filter((it) => own && !own.subresources?.[it])
      .map((it) => `the ${it} subresource of ${name}`)
  })
  return [...newer.map((version) => `version ${version}`), ...subresources]
}

/**
 * Compares API versions in the order v1alpha1, v1beta1, v1, v2alpha1, v2. A name of another form is neither newer nor
 * older.
 */
function isNewerVersion(one: string, other: string): boolean {
  const [first, second] = [one, other].map((name) => {
    const [, major, stage = 'stable', minor = 0] = /^v(\d+)(?:(alpha|beta)(\d+))?$/.exec(name) ?? []
    return major && `${major} ${stage} ${minor}`
  })
  return Boolean(first && second && first.localeCompare(second, 'en', { numeric: true }) > 0)
}

/**
 * Makes the CRD point to the manifest's schemas if they equal its own. This saves memory, since a plan holds four
 * copies of each CRD.
 */
export function shareSchemas(crd: Manifest | undefined, manifest: Manifest | undefined): void {
  const versions = valueAt(manifest, ['spec', 'versions'])
  if (isRecord(crd?.spec) && isDeepStrictEqual(crd.spec.versions, versions)) crd.spec.versions = versions
}
