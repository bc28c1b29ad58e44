import { describeObject, keyOf } from '../../objects/object.ts'
import { isNewToItsUnit } from '../../plan/diff/pair.ts'
import type { Change } from '../../plan/model/change.ts'
import { type Finding, isBlocker, planChanged } from '../../plan/model/finding.ts'
import { previousManifest } from '../../plan/model/unit.ts'
import { listOf } from '../../util/text.ts'

/** A deletion or an update that Helm asks for, with everything that the gate's decision depends on. */
export interface GateRequest {
  change: Change
  /** What the gate's rules say of the change now, with the acceptances applied. */
  findings: Finding[]
  /** What the plan has for the same object. */
  planned: Change[]
  /** A module has a `keep` for the object. */
  hasKeepRemedy: boolean
  /** The keys of the objects that a reviewed plan deletes, if the run is held to one. */
  reviewedDeletions: Set<string> | undefined
}

/**
 * `pass` lets the request through. `keep` refuses it as the plan has promised, and the run goes on. `spare` refuses it
 * and fails the run.
 */
export type Decision = { do: 'pass' | 'keep' } | { do: 'spare'; findings: Finding[] }

export function decide({
  change,
  findings,
  planned,
  hasKeepRemedy,
  reviewedDeletions,
}: GateRequest): Decision {
  const { id, removal } = change
  const mayBeKept = removal !== undefined && removal.cause !== 'hook'
  // Helm's uninstall overlooks the keep policy of a live object and of an item in a List, so the gate has to enforce it.
  const isKeptFromUninstall = planned.some(
    (it) => it.removal?.isKept && it.removal.unit === removal?.unit && /installed$/.test(it.removal.cause),
  )
  if (mayBeKept && (hasKeepRemedy || isKeptFromUninstall)) return { do: 'keep' }

  const blockers = findings.filter(isBlocker)
  if (blockers.length > 0) return { do: 'spare', findings: blockers }

  const isPromised = planned.some(
    (it) =>
      it.removal?.isKept ||
      (removal?.cause === 'rolled-back' && it.desired?.unit === removal.unit && isNewToItsUnit(it)),
  )
  if (mayBeKept && isPromised) return { do: 'keep' }

  if (!reviewedDeletions) return { do: 'pass' }
  // An older plan file lists no cascading deletions, so those that the run's own plan foresaw are allowed too.
  const plannedCascade = new Set(planned.flatMap(({ cascade = [] }) => cascade).map((it) => keyOf(it.id)))
  const unreviewed = [
    ...(removal && previousManifest(removal.unit, id) ? [id] : []),
    ...(change.cascade ?? []).map((it) => it.id).filter((it) => !plannedCascade.has(keyOf(it))),
  ].filter((it) => !reviewedDeletions.has(keyOf(it)))
  if (unreviewed.length === 0) return { do: 'pass' }
  const message = `Helm went to delete ${listOf(unreviewed.map(describeObject))}, which the plan lacks`
  return { do: 'spare', findings: [planChanged(message, id)] }
}
