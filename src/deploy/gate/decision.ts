import { describeObject, keyOf } from '../../objects/object.ts'
import type { Change } from '../../plan/diff/change.ts'
import { isNewToItsUnit } from '../../plan/diff/pair.ts'
import { previousManifest } from '../../plan/diff/unit.ts'
import { type Finding, isBlocker, planChanged } from '../../plan/rules/finding.ts'
import { listOf } from '../../util/text.ts'

/** A deletion or an update that Helm asks for, and all that bears on it. */
export interface Case {
  change: Change
  /** What the gate's rules say of it now, with the acceptances applied. */
  findings: Finding[]
  /** What the plan has for the same object. */
  planned: Change[]
  /** A module has a `keep` for the object. */
  hasKeepRemedy: boolean
  /** The keys of the objects that a reviewed plan deletes, if the run is held to one. */
  reviewedDeletions: Set<string> | undefined
}

/** `keep` carries out what the plan has promised, and the run goes on. `spare` fails the run. */
export type Decision = { do: 'pass' | 'keep' } | { do: 'spare'; findings: Finding[] }

export function decide({ change, findings, planned, hasKeepRemedy, reviewedDeletions }: Case): Decision {
  const { id, drop } = change
  const mayBeKept = drop !== undefined && drop.cause !== 'hook'
  // An uninstall overlooks the live keep policy, and that of an item in a List.
  const isKeptFromUninstall = planned.some(
    (it) => it.drop?.isKept && it.drop.unit === drop?.unit && /installed$/.test(it.drop.cause),
  )
  if (mayBeKept && (hasKeepRemedy || isKeptFromUninstall)) return { do: 'keep' }

  const blockers = findings.filter(isBlocker)
  if (blockers.length > 0) return { do: 'spare', findings: blockers }

  const isPromised = planned.some(
    (it) =>
      it.drop?.isKept ||
      (drop?.cause === 'rolled-back' && it.desired?.unit === drop.unit && isNewToItsUnit(it)),
  )
  if (mayBeKept && isPromised) return { do: 'keep' }

  if (!reviewedDeletions) return { do: 'pass' }
  // A file from an older shipstep lists no casualties, but the run's own plan was held to it.
  const foreseen = new Set(planned.flatMap(({ casualties = [] }) => casualties).map((it) => keyOf(it.id)))
  const unreviewed = [
    ...(drop && previousManifest(drop.unit, id) ? [id] : []),
    ...(change.casualties ?? []).map((it) => it.id).filter((it) => !foreseen.has(keyOf(it))),
  ].filter((it) => !reviewedDeletions.has(keyOf(it)))
  if (unreviewed.length === 0) return { do: 'pass' }
  const message = `Helm went to delete ${listOf(unreviewed.map(describeObject))}, which the plan lacks`
  return { do: 'spare', findings: [planChanged(message, id)] }
}
