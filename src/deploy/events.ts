import type { HealthEntry } from '../health/entry.ts'
import type { Change } from '../plan/model/change.ts'
import type { Finding } from '../plan/model/finding.ts'
import type { Plan } from '../plan/plan.ts'
import type { Release } from '../plan/sources/helm/release.ts'
import type { Repairs } from '../repair/results.ts'
import type { LedgerEvent } from '../state/ledger/events.ts'
import type { SparedObject } from '../state/ledger/format.ts'
import type { ClusterIdentity, StepReport } from './report/report.ts'

/** All that happens in a run. Its report is made from these alone, and the ledger from the `LedgerEvent`s among them. */
export type RunEvent =
  | LedgerEvent
  | { type: 'surveyed'; cluster?: ClusterIdentity; remaining?: string[] }
  /** The plan of the main sync or of the rollback, which replaces any earlier one. */
  | { type: 'planned'; plan: Plan | undefined }
  | { type: 'found'; findings: Finding[] }
  | { type: 'task'; step: StepReport }
  | { type: 'repaired'; repairs: Repairs }
  /** Writes that have been made, or that a previewed step would make. */
  | { type: 'changed'; changes: Change[] }
  /** Something may have changed that is not among the changes. A step's repairs do not count as its writes. */
  | { type: 'wrote'; by: 'step' | 'other' }
  | { type: 'helm-called'; release: Release; hasFailed?: boolean }
  /** The gate has refused to let Helm delete or change the object. */
  | { type: 'stopped'; object: SparedObject }
  /** A step has uninstalled the release, or would. */
  | { type: 'uninstalled'; release: Release }
  | { type: 'health-read'; health: HealthEntry[]; gaps: string[]; wasVerified: boolean }
  /** What a rollback leaves as it is, and what it cannot bring back, in sentences. */
  | { type: 'not-undone'; stays?: string[]; lost?: string[] }

export function eventsOf<Type extends RunEvent['type']>(
  events: RunEvent[],
  type: Type,
): Extract<RunEvent, { type: Type }>[] {
  return events.filter((it): it is Extract<RunEvent, { type: Type }> => it.type === type)
}
