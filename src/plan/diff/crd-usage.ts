import { isDeepStrictEqual } from 'node:util'
import { unlessForbidden } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import { listPages } from '../../clients/kube/pages.ts'
import { resourceOf } from '../../clients/kube/resource.ts'
import {
  type CrdSpec,
  droppedApiVersions,
  hasVersion,
  parseCrd,
  type Schema,
  schemaOf,
  servedVersions,
  storageVersion,
} from '../../objects/crd.ts'
import { isInApiVersions } from '../../objects/fields/entries.ts'
import { mergeManifests } from '../../objects/merge.ts'
import { keyOf, kindKeyOf, type LiveObject, type Manifest } from '../../objects/object.ts'
import { lostProperties, prunedFields, violations } from '../../objects/schema.ts'
import { type Change, type CrdUsage, isDeleted, type Tally } from '../model/change.ts'

const EXAMPLES = 3
const DETAILS = 20

/**
 * Scans a CRD's custom resources, if the change deletes the CRD or alters its schema or versions. `all` are the run's
 * other changes.
 */
export async function readCrdUsage(
  kube: KubeClient,
  change: Change,
  all: Change[],
): Promise<CrdUsage | undefined> {
  const [old, next] = [parseCrd(change.before), parseCrd(change.desired?.manifest)]
  if (!old) return undefined
  const schemas = next && schemaChangeOf(old, next)
  const mayBeDeleted = isDeleted(change) || change.desired?.unit.applier.mayReinstall
  const dropped = next ? droppedApiVersions(old, next) : []
  if (!schemas && !mayBeDeleted && dropped.length === 0) return undefined

  const lost = schemas?.nextSchemas.flatMap((it) => lostProperties(schemas.schema, it))
  const usage = {
    objects: emptyTally(),
    pruned: emptyTally(),
    prunedStatus: emptyTally(),
    invalid: emptyTally(),
    ownedInDropped: emptyTally(),
    lostProperties: [...new Set(lost)],
  }
  const inThisRun = new Map(
    all.filter(({ id }) => kindKeyOf(id) === kindKeyOf(old)).map((it) => [keyOf(it.id), it]),
  )
  const version = readableVersion(old)
  if (!version) return { lostProperties: usage.lostProperties }

  const count = (item: LiveObject): void => {
    const { namespace = '', name, managedFields = [] } = item.metadata
    const label = namespace ? `${namespace}/${name}` : name
    addToTally(usage.objects, label, [])
    if (managedFields.some((entry) => isInApiVersions(entry, dropped)))
      addToTally(usage.ownedInDropped, label, dropped)
    const object = schemas && afterThisRun(item, inThisRun.get(keyOf({ ...old, namespace, name })))
    if (schemas && object) tallyResource(usage, label, object, schemas)
  }
  const scan = async (): Promise<CrdUsage> => {
    const pages = listPages<LiveObject>(kube, resourceOf(old, version), { metadataOnly: !schemas })
    for await (const items of pages) items.forEach(count)
    return usage
  }
  return (await unlessForbidden(scan())) ?? { lostProperties: usage.lostProperties }
}

interface SchemaChange {
  schema: Schema
  nextSchemas: Schema[]
}

/**
 * Returns the old schema and the new ones that can prune a stored object: that of the current storage version, and
 * that of the next. Undefined if they are equal.
 */
export function schemaChangeOf(old: CrdSpec, next: CrdSpec): SchemaChange | undefined {
  const [stored, willBeStored] = [storageVersion(old), storageVersion(next)]
  const version = readableVersion(old)
  const schema = schemaOf(old, version)
  const versions = next.convertsByWebhook ? [version] : [...new Set([stored, willBeStored])]
  const nextSchemas = versions
    .map((it) => schemaOf(next, it))
    .filter((it): it is Schema => it !== undefined && !isDeepStrictEqual(it, schema))
  return schema && nextSchemas.length > 0 ? { schema, nextSchemas } : undefined
}

export function readableVersion(definition: CrdSpec): string | undefined {
  const served = servedVersions(definition)
  return served.find((version) => version === storageVersion(definition)) ?? served[0]
}

/** Returns a custom resource as this run leaves it, since the same run may delete it or remove the field. */
function afterThisRun(live: LiveObject, change: Change | undefined): Manifest | undefined {
  if (change?.desired) return mergeManifests(live, change.previous, change.desired.manifest)
  return change && isDeleted(change) ? undefined : live
}

function tallyResource(
  usage: Required<CrdUsage>,
  label: string,
  object: Manifest,
  { schema, nextSchemas }: SchemaChange,
): void {
  const pruned = nextSchemas.flatMap((next) => prunedFields(object, schema, next))
  const outsideStatus = pruned.filter((path) => !/^\.status($|[.[])/.test(path))
  if (outsideStatus.length > 0) addToTally(usage.pruned, label, outsideStatus)
  else if (pruned.length > 0) addToTally(usage.prunedStatus, label, pruned)
  const faults = nextSchemas.flatMap((next) => violations(object, next))
  const known = faults.length > 0 ? violations(object, schema) : []
  const fresh = faults.filter((fault) => !known.includes(fault))
  if (fresh.length > 0) addToTally(usage.invalid, label, fresh)
}

function emptyTally(): Tally {
  return { count: 0, examples: [], details: [] }
}

function addToTally(to: Tally, example: string, details: string[]): void {
  if (++to.count <= EXAMPLES) to.examples.push(example)
  to.details = [...new Set([...to.details, ...details])].slice(0, DETAILS)
}

/** Lists what the chart's copy of a CRD lacks of the live one: served versions, and properties that resources set. */
export function crdDowngrades({ before, desired, usage }: Change): string[] {
  const [old, next] = [parseCrd(before), parseCrd(desired?.manifest)]
  if (!old || !next) return []
  const versions = servedVersions(old).filter((version) => !hasVersion(next, version))
  const properties = usage?.pruned?.details ?? usage?.lostProperties ?? []
  return [...versions.map((version) => `version ${version}`), ...properties]
}
