import type { KubeClient } from '../clients/kube/client.ts'
import { clientSideEntries } from '../objects/fields/managers.ts'
import { annotationBytes, keyOf, lastAppliedOf } from '../objects/object.ts'
import { messageWithHint } from '../util/errors.ts'
import type { Log } from '../util/log.ts'
import { chooseDestination, type Evidence } from './destination.ts'
import type { Destination, Measured, ScanReport, Selection } from './results.ts'
import { type Candidate, identify, parseThreshold } from './selection.ts'
import { sweep } from './sweep.ts'

export interface Scanner {
  kube: KubeClient
  evidence: Evidence
  log: Log
}

export const UNDECIDED: Destination = { target: null, applications: [], release: null, warnings: [] }

const LISTS_AT_ONCE = 2

/** Reads only. It holds a page and the findings, which carry sizes and never the annotation itself. */
export async function scan(
  { kube, evidence, log }: Scanner,
  options: Selection & { manager?: string },
): Promise<ScanReport> {
  const threshold = parseThreshold(options.threshold)
  const objects: ScanReport['objects'] = []
  const unknowns = new Set<string>()
  const destinationOf = async (candidate: Candidate): Promise<Destination> => {
    try {
      return chooseDestination(
        candidate.metadata,
        await evidence(identify(candidate), candidate.metadata),
        options.manager,
      )
    } catch (error) {
      unknowns.add(messageWithHint(error))
      return UNDECIDED
    }
  }
  const discovery = await kube.discover()
  const coverage = await sweep(
    { kube, discovery, log, listsAtOnce: LISTS_AT_ONCE },
    options,
    async (picked) => {
      for (const candidate of picked)
        objects.push({ ...measure(candidate), ...(await destinationOf(candidate)) })
    },
  )
  const gaps = [...coverage.gaps, ...unknowns]
  return { ...coverage, complete: gaps.length === 0, gaps, threshold, objects: objects.sort(largestFirst) }
}

export function measure(candidate: Candidate): Measured {
  const { metadata } = candidate
  return {
    ...identify(candidate),
    lastAppliedBytes: Buffer.byteLength(lastAppliedOf(metadata) ?? ''),
    annotationBytes: annotationBytes(metadata.annotations),
    managers: [...new Set(clientSideEntries(metadata).map(({ manager }) => manager))],
  }
}

export function largestFirst(one: Measured, other: Measured): number {
  return other.annotationBytes - one.annotationBytes || (keyOf(one) < keyOf(other) ? -1 : 1)
}
