import lte from 'semver/functions/lte.js'
import { ShipstepError } from '../errors.ts'
import type { Operation, RunOptions, Task } from '../execute/operation.ts'
import { limited, stepTask } from '../execute/operation.ts'
import type { ReportBuilder } from '../execute/report-builder.ts'
import { rollBackReleases } from '../execute/revision.ts'
import { findHelm, identifyHelm } from '../helm/binary.ts'
import { lazy } from '../lazy.ts'
import type { Step, Upgrade } from '../modules/define.ts'
import { permissionFindings, releaseNeeds } from '../plan/permissions.ts'
import { preflight } from '../plan/preflight.ts'
import type { Finding } from '../rules/finding.ts'
import { assertUnblocked, isBlocker } from '../rules/finding.ts'
import { withWaivers } from '../rules/waivers.ts'
import { acceptFlag, listOf } from '../rules/wording.ts'
import type { Session } from '../session/session.ts'
import { withinLimit } from '../session/signals.ts'
import type { RollbackPlan } from '../sources/revisions/source.ts'
import { planRollback } from '../sources/revisions/source.ts'
import type { Ledger } from '../state/ledger-format.ts'
import { versionInKey, withRollbackPoint } from '../state/ledger-format.ts'
import type { RollbackPoint } from '../state/rollback-point.ts'
import { newRollbackPoint } from '../state/rollback-point.ts'
import type { Phase } from './pending-work.ts'
import { keyedSteps, pendingUpgrades } from './pending-work.ts'

/** Takes back what the ledger's rollback point records. `runId` has to be one of its runs, if it is given. */
export function rollbackOperation(
  session: Session,
  options: RunOptions,
  { upgrades, runId, mayWait }: { upgrades: Upgrade[]; runId: string | undefined; mayWait: boolean },
  ledger: Ledger,
  account: ReportBuilder,
): Operation {
  const point = requirePoint(ledger, runId)
  const { accepted, stepLimit, syncLimit } = options
  const known = new Map(
    [...keyedSteps(upgrades, 'pre'), ...keyedSteps(upgrades, 'post')].map(({ key, step }) => [key, step]),
  )
  const undoTasks = (phase: Phase): Task[] =>
    point.steps
      .filter((key) => key.split('/')[1] === phase)
      .reverse()
      .flatMap((key) => undoTask(key, known.get(key)))
  const [post, pre] = [undoTasks('post'), undoTasks('pre')]
  const lacksUndo = point.steps.filter((key) => !known.get(key)?.undo)

  const { env, helmfile, signal } = session
  const helm = lazy(() =>
    identifyHelm(
      findHelm(helmfile.helmBinary ?? (env.HELMFILE_HELM_BINARY || 'helm'), '.', env),
      env,
      signal(),
    ),
  )
  let plan: RollbackPlan | undefined
  const makePlan = async (current: Session): Promise<RollbackPlan> => {
    const releases = point.releases.map((release) => ({ ...release, waits: release.waits && mayWait }))
    plan = await planRollback(current, { ...point, releases }, await helm(), accepted)
    account.plan = plan
    return plan
  }
  const releasesTask: Task = {
    key: 'rollback/releases',
    run: limited(syncLimit, async (setting) => {
      const isStale = post.length > 0 || ledger.recreating.length > 0
      const final =
        plan && !isStale ? plan : await withinLimit(signal(), stepLimit, () => makePlan(setting.session))
      assertUnblocked(final.findings)
      return void (await rollBackReleases(setting, final, point))
    }),
    preview: async () => ({ status: plan?.findings.some(isBlocker) ? 'failed' : 'previewed' }),
  }

  return {
    command: 'rollback',
    from: point.to,
    to: point.from,
    records: 'version',
    done: [],
    isUpToDate: point.state === 'rolled-back',
    tasks:
      point.state === 'rolled-back'
        ? []
        : [...post, ...(point.releases.length > 0 ? [releasesTask] : []), ...pre],
    // An `undo` sees the versions that its step saw.
    forSteps: {
      from: point.from,
      to: point.to ?? '',
      rendered: undefined,
      planOptions: { skipPreview: false, remedies: [], waivers: accepted },
    },

    async preflight() {
      if (point.state === 'rolled-back') return true
      const steps = point.steps.flatMap((key) => known.get(key) ?? [])
      const { findings } = await preflight(session, steps, undefined)
      account.addFindings([
        ...findings,
        ...(await permissionFindings(session, releaseNeeds(session, point.releases))),
      ])
      if (account.findings.length > 0) return false
      account.addFindings(
        withWaivers(
          lacksUndo.map((key) => noUndo(key, known.has(key))),
          accepted,
          undefined,
        ),
      )
      account.stays = whatStays(point, lacksUndo)
      if (point.releases.length > 0) await makePlan(session)
      return true
    },

    // The version goes back first, since from the first write on the cluster no longer has the new one whole.
    begin: (ledger) =>
      point.state === 'rolled-back'
        ? ledger
        : {
            ...ledger,
            version: point.from,
            completed: point.from === point.to ? ledger.completed : pendingSteps(point),
            partial: null,
            rollback: { ...point, state: 'rolling-back' },
          },
    end: (ledger) => ({
      ...ledger,
      completed: ledger.completed.filter((key) => !point.steps.includes(key)),
      newestModule: point.newestModule,
      modules: ledger.modules && {
        ...ledger.modules,
        ran: ledger.modules.ran.filter((it) => !point.from || lte(it, point.from)),
      },
      rollback: {
        ...newRollbackPoint(point.from, point.to, point.newestModule),
        state: 'rolled-back',
        runs: point.runs,
      },
    }),
  }
}

/** Until it is undone a step counts as completed, should somebody go forward again instead. */
function pendingSteps({ steps, from }: RollbackPoint): string[] {
  return steps.filter((key) => from && pendingUpgrades([{ version: versionInKey(key) }], from).length > 0)
}

function requirePoint({ rollback: point, runs }: Ledger, runId: string | undefined): RollbackPoint {
  if (!point) {
    throw new ShipstepError(
      runs.length > 0
        ? 'The last upgrade was made by an older shipstep, which recorded no revisions'
        : 'There is no upgrade or sync on record',
      'Check --context and --state-namespace. Without a record, use `helm rollback` on each release.',
    )
  }
  if (runId && !point.runs.includes(runId)) {
    throw new ShipstepError(
      `Run "${runId}" is not part of the last upgrade or sync, and only that can be rolled back`,
      `That is run ${point.runs.join(', ')}. Leave out the run to roll it back.`,
    )
  }
  if (point.obstacle)
    throw new ShipstepError(
      `The last upgrade cannot be rolled back: ${point.obstacle}`,
      'Use `helm rollback` on each release, or finish the upgrade.',
    )
  return point
}

function undoTask(key: string, step: Step | undefined): Task[] {
  if (!step?.undo) return []
  const without = (keys: string[]): string[] => keys.filter((other) => other !== key)
  return [
    {
      // Not previewable, whatever its step is: an author may well have tested `dryRun` only there.
      ...stepTask(key.replace('/', '/undo/'), { id: step.id, run: step.undo }),
      record: (ledger) =>
        withRollbackPoint({ ...ledger, completed: without(ledger.completed) }, (point) => ({
          ...point,
          steps: without(point.steps),
        })),
    },
  ]
}

function noUndo(key: string, isKnown: boolean): Finding {
  const object = {
    group: '',
    kind: 'Step',
    namespace: key.slice(0, key.lastIndexOf('/')),
    name: key.slice(key.lastIndexOf('/') + 1),
  }
  return {
    rule: 'no-undo',
    severity: 'error',
    object,
    message: `Step ${key} has run, and ${isKnown ? 'has no `undo`' : 'is not among the modules here'}, so what it did would stay`,
    fix: `${isKnown ? 'Give it an `undo`' : 'Run this from the checkout that has it'}, or pass ${acceptFlag('no-undo', object)}.`,
    isAcceptable: true,
  }
}

function whatStays(
  { crds, releases, adopted, overwritten, from, to }: RollbackPoint,
  lacksUndo: string[],
): string[] {
  return [
    crds > 0 &&
      `The CRDs that were applied from crds/ (${crds}) stay at their new version, unless an old chart has them as templates.`,
    lacksUndo.length > 0 && `What these steps did stays, as they have no undo: ${lacksUndo.join(', ')}.`,
    overwritten.length > 0 &&
      `Manual edits that a chart has overwritten do not come back. The upgrade allowed that in ${listOf(overwritten)}.`,
    Object.keys(adopted).length > 0 &&
      'Adopted objects go back to their old owners. Those from outside these releases keep what the chart gave them.',
    releases.length === 0 &&
      from !== to &&
      'shipstep synced no release, so it takes none back. Whatever else deployed them has to.',
    'Data that a step, a hook or an operator has changed stays as it is, unless the undo of a step restores it.',
  ].filter((line) => line !== false)
}
