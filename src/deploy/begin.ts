import { driverOf, listInstalled } from '../clients/helm/records.ts'
import { unlessForbidden } from '../clients/kube/api-error.ts'
import { namespacedName } from '../objects/object.ts'
import type { EarlyPlan, Plan } from '../plan/plan.ts'
import { handOverToHelm } from '../plan/sources/helm/hand-over.ts'
import { digestIntent } from '../state/intent.ts'
import type { RunAim } from '../state/ledger/events.ts'
import type { Session } from '../state/session.ts'
import type { RunContext } from './context.ts'
import { readWayBack } from './helm/way-back.ts'
import { assertRepaired } from './repairs.ts'

// What a run notes before its first write: which deploy it belongs to, the baseline, and the way back.

/** Joins or opens the deploy, and takes the baseline while no step has changed anything yet. */
export async function beginBeforeSteps(run: RunContext): Promise<undefined> {
  const { session, work, journal, health, first, unplanned } = run
  if (session.access.mode === 'dry-run') return
  const [deployRun] = work.undoes?.runs ?? []
  const hasSteps = work.pre.length + work.post.length > 0
  if (deployRun) journal.note({ type: 'rollback-began', deployRun })
  else await beginDeploy(run, first, hasSteps ? await readInstalled(session, first) : {})

  // If something else has deployed already, it is too late for a baseline.
  const isBeforeDeploy = work.pre.length > 0 || work.command === 'run' || work.records === 'pre'
  if (work.sync && !deployRun) await health.readBaselineOfPlan(first)
  else if (deployRun || (health.isOwed && isBeforeDeploy)) await health.readBaselineOfReleases(unplanned)
}

/** Records all that a rollback must know, and then hands the objects' fields over to Helm. */
export async function prepareToDeploy(run: RunContext, plan: Plan): Promise<void> {
  const { session, journal, health, work } = run
  const { deployer } = plan
  if (!journal.deploy) await beginDeploy(run, plan, {})
  const isIdle = [plan.units, plan.changes, plan.remedies, work.pre, work.post].flat().length === 0
  await health.readBaselineOfPlan(plan, { isIdle })
  if (deployer?.kind === 'helmfile') {
    const releases = plan.releases.filter(({ action }) => action !== 'uninstall').map(namespacedName)
    journal.note({ type: 'helmfile-read', inventory: deployer.inventory, releases, gone: plan.gone })
  }
  // What an `undo` deploys is part of the rollback, and must not move the way back.
  const wayBack = work.undoes ? undefined : await readWayBack(session, journal.ledger, plan)
  if (wayBack && isIdle && journal.deploy?.runs.length === 1) journal.note(wayBack)
  else if (wayBack) await journal.record(wayBack)
  const repairs = await handOverToHelm(session, plan, plan.changes)
  journal.note({ type: 'repaired', repairs })
  assertRepaired(repairs)
}

async function beginDeploy(
  { session, work, journal, aim, intentKey }: RunContext,
  { releases }: Plan | EarlyPlan,
  installed: RunAim['installed'],
): Promise<void> {
  const { command, from, to, pre } = work
  if (!aim || command === 'rollback') return
  const sorted = releases
    .filter(({ action }) => action !== 'uninstall')
    .sort((one, other) => namespacedName(one).localeCompare(namespacedName(other), 'en'))
  // A release is the same if its inputs are, even if its chart is random, or if it renders the same from other inputs.
  const contents = sorted.map(({ render }): [unknown, unknown] => [
    render?.inputs?.sources ?? render?.renderHash ?? '',
    render?.renderHash ?? '',
  ])
  const whole = [aim.helmfile?.file, aim.environment, work.modules, sorted.map(namespacedName)]
  const intent = command === 'up' ? undefined : await digestIntent(session, whole, contents, intentKey)
  const selected = releases.map(namespacedName)
  const isIdle = releases.every(({ isUnchanged }) => isUnchanged)
  journal.note({
    type: 'deploy-began',
    aim: {
      ...aim,
      helmDriver: driverOf(session.env),
      command,
      from,
      to,
      intent,
      hasPreSteps: pre.length > 0,
      selected,
      isIdle,
      installed,
    },
  })
}

/** Lists the installed releases, which a step may uninstall behind shipstep's back. Without the permission, the plan's have to do. */
async function readInstalled(
  { kube, env }: Session,
  { releases }: Plan | EarlyPlan,
): Promise<RunAim['installed']> {
  const planned = releases.flatMap((it) =>
    it.history ? [[namespacedName(it), it.history.current.number]] : [],
  )
  const all = await unlessForbidden(listInstalled(kube, env))
  return { ...all, ...Object.fromEntries(planned) }
}
