import { isApplicationOrSet } from '../../clients/argocd/application.ts'
import { describeObject, idFromKey, namespacedName } from '../../objects/object.ts'
import type { Plan } from '../../plan/plan.ts'
import { type Deploy, isTouched } from '../../state/ledger/deploy.ts'
import { ShipstepError } from '../../util/errors.ts'
import { union } from '../../util/lists.ts'
import { listOf } from '../../util/text.ts'

/** What a rollback does not take back, one sentence each. */
export function whatRollbackLeaves(
  { crds, releases, adopted, from, to }: Deploy,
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
    applications.length > 0 &&
      `What Argo CD has pruned comes back empty, if at all, when these are restored: ${listOf(applications.map(({ id }) => describeObject(id)))}.`,
    Object.keys(adopted).length > 0 &&
      'Adopted objects go back to their old owners. Those from outside these releases keep what the chart gave them.',
    !releases.some(isTouched) &&
      from !== to &&
      'shipstep synced no release, so it takes none back. Whatever else deployed them has to.',
    'Data that a step, a hook or an operator has changed stays, unless an undo restores it.',
  ].filter((line) => line !== false)
}

/** What the deploy has destroyed, and its rollback cannot bring back, one sentence each. */
export function whatIsLost(
  { overwritten, deletedData }: Deploy,
  { deployer, changes, findings }: Plan,
): string[] {
  const { missing = [], lostEdits = [] } = deployer?.kind === 'rollback' ? deployer : {}
  const uids = new Set(changes.map(({ before }) => before?.metadata.uid))
  return [
    ...findings.flatMap(({ rule, object }) =>
      rule === 'revision-missing' && object
        ? `Release ${namespacedName(object)} does not go back, since Helm cannot deploy its old revision.`
        : [],
    ),
    ...missing.map(
      ({ release, id }) =>
        `${describeObject(id)} of release ${release} is missing. A helmfile hook may have deleted it.`,
    ),
    ...lostEdits.map((edit) => `A manual edit is lost, since its object is made anew: ${edit}.`),
    ...Object.entries(deletedData)
      .filter(([, uid]) => !uids.has(uid))
      .map(([key]) => `The data that was deleted with ${describeObject(idFromKey(key))} does not come back.`),
    // An entry from ledger format 2 names no fields, and means only that overwriting was allowed.
    ...overwritten.map((edit) =>
      edit.includes(', ')
        ? `A manual edit that the upgrade has overwritten does not come back: ${edit}.`
        : `If the upgrade has overwritten manual edits in ${edit}, they do not come back.`,
    ),
  ]
}

/** Somebody has agreed to every other loss, but not to this one. */
export function missingObjectsError({ deployer }: Plan): ShipstepError | undefined {
  const missing = deployer?.kind === 'rollback' ? deployer.missing : []
  if (missing.length === 0) return undefined
  return new ShipstepError(
    `The rollback cannot bring back ${listOf(
      missing.map(({ id }) => describeObject(id)),
      3,
    )}`,
    `Run \`shipstep sync\` for ${listOf(union(missing.map(({ release }) => release)), 3)}, from the checkout that you want deployed.`,
  )
}
