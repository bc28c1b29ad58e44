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
import { keyOf, kindKeyOf, type LiveObject, type Manifest } from '../../objects/object.ts'
import { lostProperties, prunedFields, violations } from '../../objects/schema.ts'
import { type Change, isDeleted } from './change.ts'
import { mergeManifests } from './merge.ts'

/** Some objects, counted in flat memory. */
export interface Tally {
  count: number
  examples: string[]
  /** The fields, or the faults, that they have among them. */
  details: string[]
}

/** How a CRD's live objects fare. Undefined tallies mean that this user may not list them. */
export interface CrdUsage {
  objects?: Tally
  pruned?: Tally
  /** Those that lose only part of their status, which their operator writes again. */
  prunedStatus?: Tally
  invalid?: Tally
  /** Those whose managedFields name a version that the CRD drops. */
  ownedInDropped?: Tally
  /** By the schemas alone. */
  lostProperties: string[]
}

const EXAMPLES = 3
const DETAILS = 20

/** Undefined unless the change deletes a CRD, or changes its schema or versions. `all` are the other changes of the run. */
export async function readCrdUsage(
  kube: KubeClient,
  change: Change,
  all: Change[],
): Promise<CrdUsage | undefined> {
  const [old, next] = [parseCrd(change.before), parseCrd(change.desired?.manifest)]
  if (!old) return undefined
  const reading = next && readingOf(old, next)
  const mayBeDeleted = isDeleted(change) || change.desired?.unit.applier.mayReinstall
  const dropped = next ? droppedApiVersions(old, next) : []
  if (!reading && !mayBeDeleted && dropped.length === 0) return undefined

  const lost = reading?.nextSchemas.flatMap((it) => lostProperties(reading.schema, it))
  const usage = {
    objects: tally(),
    pruned: tally(),
    prunedStatus: tally(),
    invalid: tally(),
    ownedInDropped: tally(),
    lostProperties: [...new Set(lost)],
  }
  const inThisRun = new Map(
    all.filter(({ id }) => kindKeyOf(id) === kindKeyOf(old)).map((it) => [keyOf(it.id), it]),
  )
  const version = readableVersion(old)
  if (!version) return { lostProperties: usage.lostProperties }

  const scan = async (): Promise<CrdUsage> => {
    for await (const items of listPages<LiveObject>(kube, resourceOf(old, version), {
      metadataOnly: !reading,
    })) {
      for (const item of items) {
        const { namespace = '', name, managedFields = [] } = item.metadata
        const label = namespace ? `${namespace}/${name}` : name
        add(usage.objects, label, [])
        if (managedFields.some((entry) => isInApiVersions(entry, dropped)))
          add(usage.ownedInDropped, label, dropped)
        const object = reading && asItWillBe(item, inThisRun.get(keyOf({ ...old, namespace, name })))
        if (reading && object) judge(usage, label, object, reading)
      }
    }
    return usage
  }
  return (await unlessForbidden(scan())) ?? { lostProperties: usage.lostProperties }
}

interface Reading {
  schema: Schema
  nextSchemas: Schema[]
}

/** An object is pruned by the schema of the version that it is stored in, and at its next write by the new one's. */
export function readingOf(old: CrdSpec, next: CrdSpec): Reading | undefined {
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

/** The same run may delete the object, or take the field out of it. */
function asItWillBe(live: LiveObject, change: Change | undefined): Manifest | undefined {
  if (change?.desired) return mergeManifests(live, change.previous, change.desired.manifest)
  return change && isDeleted(change) ? undefined : live
}

function judge(
  usage: Required<CrdUsage>,
  label: string,
  object: Manifest,
  { schema, nextSchemas }: Reading,
): void {
  const pruned = nextSchemas.flatMap((next) => prunedFields(object, schema, next))
  const outsideStatus = pruned.filter((path) => !/^\.status($|[.[])/.test(path))
  if (outsideStatus.length > 0) add(usage.pruned, label, outsideStatus)
  else if (pruned.length > 0) add(usage.prunedStatus, label, pruned)
  const faults = nextSchemas.flatMap((next) => violations(object, next))
  const known = faults.length > 0 ? violations(object, schema) : []
  const fresh = faults.filter((fault) => !known.includes(fault))
  if (fresh.length > 0) add(usage.invalid, label, fresh)
}

function tally(): Tally {
  return { count: 0, examples: [], details: [] }
}

function add(to: Tally, example: string, details: string[]): void {
  if (++to.count <= EXAMPLES) to.examples.push(example)
  to.details = [...new Set([...to.details, ...details])].slice(0, DETAILS)
}

/** What the chart's copy of a CRD lacks of the live one: served versions, and properties that objects set. */
export function downgradeOf({ before, desired, usage }: Change): string[] {
  const [old, next] = [parseCrd(before), parseCrd(desired?.manifest)]
  if (!old || !next) return []
  const versions = servedVersions(old).filter((version) => !hasVersion(next, version))
  const properties = usage?.pruned?.details ?? usage?.lostProperties ?? []
  return [...versions.map((version) => `version ${version}`), ...properties]
}
