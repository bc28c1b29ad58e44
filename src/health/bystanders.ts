import pLimit from 'p-limit'
import { ApiError, orApiError } from '../clients/kube/api-error.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { readFirstPage } from '../clients/kube/pages.ts'
import { qualifiedName } from '../clients/kube/resource.ts'
import type { CrdSpec } from '../objects/crd.ts'
import { keyOf, type LiveMetadata, objectId } from '../objects/object.ts'
import type { Session } from '../state/session.ts'
import { union } from '../util/lists.ts'
import { listOf } from '../util/text.ts'
import { isCustom } from './owned-workloads.ts'
import { FEW_ATTEMPTS } from './reader.ts'
import type { HealthTarget } from './targets.ts'

// Bystanders are the objects of a release's CRDs that no release of the run has. A new operator may break them.

export interface Bystanders {
  targets: HealthTarget[]
  /** What has been left out, in sentences. */
  gaps: string[]
}

export interface ShippedCrd {
  release: string
  crd: CrdSpec
}

const MAX_BYSTANDERS = 200
// An object that stands for one piece of work may fail for reasons of its own.
const TASK_KIND = /(Backup|Restore|Snapshot|Job|Run|Task|Workflow|Migration|Request|Experiment)$/

/** Lists the objects of these CRDs that are not among the `known` targets. Where they are too many, each kind gets its share. */
export async function readBystanders(
  { kube, readConcurrency }: Session,
  discovery: Discovery,
  crds: ShippedCrd[],
  known: HealthTarget[],
): Promise<Bystanders> {
  const own = new Set(known.map(({ id }) => keyOf(id)))
  const served = crds.flatMap(({ release, crd }) =>
    mayHaveStatus(crd) && !TASK_KIND.test(crd.kind)
      ? discovery
          .versionsOf(crd)
          .slice(0, 1)
          .map((resource) => ({ release, resource }))
      : [],
  )
  const kinds = await pLimit(readConcurrency).map(served, async ({ release, resource }) => {
    const reading = readFirstPage(
      kube.withGuard(FEW_ATTEMPTS),
      resource,
      { metadataOnly: true },
      2 * MAX_BYSTANDERS,
    )
    const page = await orApiError(reading)
    const { items, isComplete } = page instanceof ApiError ? { items: [], isComplete: false } : page
    const targets = items
      .filter(({ metadata }) => !isPart(metadata))
      .map(({ metadata }) => objectId(resource, metadata.namespace ?? '', metadata.name))
      .flatMap((id): HealthTarget[] => (own.has(keyOf(id)) ? [] : [{ release, id, role: 'bystander' }]))
    return { name: qualifiedName(resource), targets, isComplete }
  })
  const inTurns = kinds
    .flatMap(({ name, targets }) => targets.map((target, turn) => ({ name, target, turn })))
    .sort((one, other) => one.turn - other.turn)
  const cutShort = union(
    kinds.flatMap(({ name, isComplete }) => (isComplete ? [] : name)),
    inTurns.slice(MAX_BYSTANDERS).map(({ name }) => name),
  )
  const gap = `Not all ${listOf(cutShort, 3)} were watched: they could not be listed, or are beyond the limit of ${MAX_BYSTANDERS} objects outside the releases.`
  return {
    targets: inTurns.slice(0, MAX_BYSTANDERS).map(({ target }) => target),
    gaps: cutShort.length > 0 ? [gap] : [],
  }
}

function mayHaveStatus({ versions }: CrdSpec): boolean {
  return versions.some(({ subresources, schema }) => {
    const { properties, 'x-kubernetes-preserve-unknown-fields': isOpen } = schema?.openAPIV3Schema ?? {}
    return subresources?.status || properties?.status || isOpen
  })
}

/** Whether an operator has made the object for another one, or for a Pod. Such parts come and go by themselves. */
function isPart({ ownerReferences = [] }: LiveMetadata): boolean {
  return ownerReferences.some((owner) => isCustom(owner) || owner.kind === 'Pod')
}
