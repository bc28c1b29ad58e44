import type { KubeClient } from '../clients/kube/client.ts'
import { clientSideEntries } from '../objects/fields/managers.ts'
import { annotationBytes, keyOf, lastAppliedOf } from '../objects/object.ts'
import { messageWithHint } from '../util/errors.ts'
import type { Log } from '../util/log.ts'
import { type ApplierLookup, chooseDestination } from './destination.ts'
import { listSelection } from './list.ts'
import type { Destination, Measured, ScanReport, Selection } from './results.ts'
import { candidateId, parseThreshold, type RepairCandidate } from './selection.ts'

export interface Scanner {
  kube: KubeClient
  lookUpApplier: ApplierLookup
  log: Log
}

export const UNDECIDED: Destination = { target: null, applications: [], release: null, warnings: [] }

const LISTS_AT_ONCE = 2

/** Lists the objects with a large last-applied annotation. It writes nothing, and keeps only their sizes in memory. */
export async function scan(
  { kube, lookUpApplier, log }: Scanner,
  options: Selection & { manager?: string },
): Promise<ScanReport> {
  const threshold = parseThreshold(options.threshold)
  const objects: ScanReport['objects'] = []
  const unknowns = new Set<string>()
  const destinationOf = async (candidate: RepairCandidate): Promise<Destination> => {
    try {
      return chooseDestination(
        candidate.metadata,
        await lookUpApplier(candidateId(candidate), candidate.metadata),
        options.manager,
      )
    } catch (error) {
      unknowns.add(messageWithHint(error))
      return UNDECIDED
    }
  }
  const discovery = await kube.discover()
  const coverage = await listSelection(
    { kube, discovery, log, listsAtOnce: LISTS_AT_ONCE },
    options,
    async (picked) => {
      for (const candidate of picked)
        objects.push({ ...measureAnnotations(candidate), ...(await destinationOf(candidate)) })
    },
  )
  const gaps = [...coverage.gaps, ...unknowns]
  return { ...coverage, complete: gaps.length === 0, gaps, threshold, objects: objects.sort(largestFirst) }
}

export function measureAnnotations(candidate: RepairCandidate): Measured {
  const { metadata } = candidate
  return {
    ...candidateId(candidate),
    lastAppliedBytes: Buffer.byteLength(lastAppliedOf(metadata) ?? ''),
    annotationBytes: annotationBytes(metadata.annotations),
    managers: [...new Set(clientSideEntries(metadata).map(({ manager }) => manager))],
  }
}

export function largestFirst(one: Measured, other: Measured): number {
  return other.annotationBytes - one.annotationBytes || (keyOf(one) < keyOf(other) ? -1 : 1)
}
