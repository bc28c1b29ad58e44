import { isApplicationOrSet } from '../../clients/argocd/application.ts'
import { describeObject } from '../../objects/object.ts'
import type { Plan } from '../../plan/plan.ts'
import type { RollbackPoint } from '../../state/ledger/rollback-point.ts'
import { listOf } from '../../util/text.ts'

/** What a rollback does not take back, one sentence each. */
export function whatRollbackLeaves(
  { crds, releases, adopted, overwritten, from, to }: RollbackPoint,
  lacksUndo: string[],
  { deployer, changes }: Plan,
): string[] {
  const applications = changes.filter(
    ({ id, action, desired }) => isApplicationOrSet(id) && desired && action !== 'none',
  )
  return [
    crds > 0 &&
      `The CRDs that were applied from crds/ (${crds}) stay at their new version, unless an old chart has them as templates.`,
    lacksUndo.length > 0 && `What these steps did stays, as they have no undo: ${lacksUndo.join(', ')}.`,
    ...(deployer?.kind === 'rollback' ? deployer.keptEdits : []).map(
      (edit) => `A manual edit stays: ${edit}.`,
    ),
    // An entry from ledger format 2 names no fields, and means only that overwriting was allowed.
    ...overwritten.map((edit) =>
      edit.includes(', ')
        ? `A manual edit that the upgrade has overwritten does not come back: ${edit}.`
        : `If the upgrade has overwritten manual edits in ${edit}, they do not come back.`,
    ),
    applications.length > 0 &&
      `What Argo CD has pruned comes back empty, if at all, when these are restored: ${listOf(applications.map(({ id }) => describeObject(id)))}.`,
    Object.keys(adopted).length > 0 &&
      'Adopted objects go back to their old owners. Those from outside these releases keep what the chart gave them.',
    releases.length === 0 &&
      from !== to &&
      'shipstep synced no release, so it takes none back. Whatever else deployed them has to.',
    'Data that a step, a hook or an operator has changed stays, unless an undo restores it.',
  ].filter((line) => line !== false)
}
