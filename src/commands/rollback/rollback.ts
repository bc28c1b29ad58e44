import { join } from 'node:path'
import { driverOf } from '../../clients/helm/records.ts'
import { defaultHelmfile } from '../../clients/helmfile/project.ts'
import { unlessForbidden } from '../../clients/kube/api-error.ts'
import type { Journal } from '../../deploy/journal.ts'
import type { Preparation } from '../../deploy/preparation.ts'
import { readJournal } from '../../deploy/recover.ts'
import type { RunResult } from '../../deploy/report/report.ts'
import { carryOut, type RunCommand, type RunCommandOptions, type RunOptions } from '../../deploy/run.ts'
import { requireCheckPrograms } from '../../health/checks.ts'
import { liveCluster } from '../../plan/cluster.ts'
import { acceptFlag, type Finding } from '../../plan/model/finding.ts'
import type { Step, Upgrade } from '../../plan/modules/define.ts'
import { loadModules } from '../../plan/modules/load.ts'
import { readProjectFile } from '../../plan/modules/project-file.ts'
import { plan } from '../../plan/plan.ts'
import { Preflight } from '../../plan/preflight.ts'
import { rollbackRemedyChooser } from '../../plan/remedies/catalogue.ts'
import { withWaivers } from '../../plan/rules/waivers.ts'
import { checkoutRoot, identifyHelmfile } from '../../plan/sources/helm/helmfile/left-behind.ts'
import { addSecretsOfOtherReleases } from '../../plan/sources/helm/other-secrets.ts'
import { rollbackSource } from '../../plan/sources/helm/rollback/source.ts'
import { noSource } from '../../plan/sources/source.ts'
import type { KeyedStep, Work } from '../../plan/tasks/run.ts'
import { type Deploy, isTouched, isUpgrade } from '../../state/ledger/deploy.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import { isStepKey, type Phase, undoKey } from '../../state/ledger/task-key.ts'
import type { Session, SessionConfig } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import { shellCommand } from '../../util/text.ts'
import { awaitAll } from '../../util/time.ts'
import { connect } from '../connect.ts'
import { refuseReleaseVariables } from '../helm-variables.ts'
import { keyedSteps, plainWork } from '../pending-work.ts'
import { withProcessPinned } from '../pin-process.ts'
import { chooseDeploy, type DeployChoice } from './choose-deploy.ts'
import { missingObjectsError, whatIsLost, whatRollbackLeaves } from './what-stays.ts'

export interface RollbackRequest extends RunOptions {
  upgrades: Upgrade[]
  choice: DeployChoice
  mayWait: boolean
  /** The run that has just failed, under --rollback-on-failure. */
  failedRun?: string
}

interface RollbackWork extends Work {
  undoes: Deploy
  /** The steps that the deploy has completed, by key. A step that this checkout lacks is undefined. */
  steps: Map<string, Step | undefined>
}

/** `rollback`: reads the project, connects, and undoes one deploy. */
export async function startRollback(
  config: SessionConfig,
  { modulesFolder, runId, ...options }: RunCommandOptions & { runId: string | undefined; mayWait: boolean },
): Promise<RunResult> {
  const { env, signal, helmfile } = config
  refuseReleaseVariables(env)
  const file = helmfile.file ?? (env.HELMFILE_FILE_PATH || undefined)
  const environment = helmfile.environment ?? (env.HELMFILE_ENVIRONMENT || undefined)
  const choice = { runId, environment, helmfile: file ? identifyHelmfile(file) : undefined }
  const { upgrades } = await loadModules(modulesFolder, signal)
  const session = await withHelmfileOfDeploy(await connect(config), choice)
  const ofProject = await readProjectFile(
    session.helmfile.file ?? file ?? defaultHelmfile(env),
    session.helmfile.environment ?? environment,
  )
  if (!options.dryRun && !config.rehearsal && options.verify !== false)
    requireCheckPrograms(ofProject.checks, env)
  const request = { ...options, command: 'rollback' as const, ofProject, upgrades, choice }
  return withProcessPinned(session, () => carryOut(session, request, rollbackCommand(session, request)))
}

/** Gives a session the helmfile and the environment of the deploy, since an `undo` must see what its step saw. */
async function withHelmfileOfDeploy(session: Session, choice: DeployChoice): Promise<Session> {
  const { helmfile, secrets } = session
  // A missing permission is left to the run, which names them all.
  const journal = await unlessForbidden(readJournal(session))
  if (!journal) return session
  const { helmfile: own, environment, helmDriver, releases } = chooseDeploy(journal.ledger, choice)
  if (helmDriver && helmDriver !== driverOf(session.env) && releases.length > 0)
    throw new ShipstepError(
      `That deploy ran with Helm's storage driver ${helmDriver}, so its releases cannot be seen from here`,
      `Run this with ${shellCommand([`HELM_DRIVER=${helmDriver}`])}.`,
    )
  secrets.exempt(environment ?? '')
  const file = own && !choice.helmfile ? join(checkoutRoot(process.cwd()), own.file) : helmfile.file
  return { ...session, helmfile: { ...helmfile, file, environment: environment ?? helmfile.environment } }
}

export function rollbackCommand(session: Session, request: RollbackRequest): RunCommand<RollbackWork> {
  return {
    pendingWork: (ledger) => workOfRollback(ledger, request),
    prepare: (work, journal) => prepareRollback(session, request, work, journal),
    async explainForbidden() {
      const preflight = new Preflight(session, [])
      return (await plan(liveCluster(session), noSource(session), { depth: 'early', preflight })).findings
    },
  }
}

export function workOfRollback(
  ledger: Ledger,
  {
    choice,
    upgrades,
    verify,
    failedRun,
  }: Pick<RollbackRequest, 'choice' | 'upgrades' | 'verify' | 'failedRun'>,
): RollbackWork {
  const deploy = chooseDeploy(ledger, choice)
  const known = [...keyedSteps(upgrades, 'pre'), ...keyedSteps(upgrades, 'post')]
  const steps = new Map(deploy.steps.map((key) => [key, known.find((it) => it.key === key)?.step]))
  // An undo is never previewable, since its author may have tested `dryRun` only in the step itself.
  const undos = (phase: Phase): KeyedStep[] =>
    [...steps]
      .reverse()
      .flatMap(([key, step]) =>
        step?.undo && isStepKey(key, phase)
          ? { key: undoKey(key), step: { id: step.id, run: step.undo }, undoes: key }
          : [],
      )
  const isUpToDate = deploy.state === 'rolled-back'
  const sync = deploy.releases.length > 0 && !isUpToDate
  return {
    ...plainWork(ledger),
    command: 'rollback',
    ...(isUpgrade(deploy) && { from: deploy.to, to: deploy.from }),
    records: 'version',
    isUpToDate,
    pre: undos('post'),
    post: undos('pre'),
    sync,
    verifies: verify ?? sync,
    undoes: deploy,
    failedRun,
    steps,
  }
}

async function prepareRollback(
  session: Session,
  { dryRun, accepted, failOn, ofProject, mayWait, withValues, withDigests }: RollbackRequest,
  { undoes: deploy, steps, sync, pre, isUpToDate }: RollbackWork,
  journal: Journal,
): Promise<Preparation | undefined> {
  const releases = deploy.releases.map((release) => ({ ...release, waits: release.waits && mayWait }))
  const cluster = liveCluster(session)
  const source = sync
    ? rollbackSource(session, { ...deploy, releases }, journal.ledger.secretSources)
    : noSource(session)
  const preflight = new Preflight(
    session,
    [...steps.values()].filter((step) => step !== undefined),
  )
  const planning = { waivers: accepted, ofProject, failOn }
  const request = { ...planning, depth: 'full' as const, preflight, choose: rollbackRemedyChooser(deploy) }
  const [first] = await awaitAll([
    plan(cluster, source, request),
    (withValues || withDigests || ofProject.checks?.length) &&
      addSecretsOfOtherReleases(session, journal.ledger, releases),
  ])
  journal.note(
    first.depth === 'full' && first.deployer
      ? { type: 'planned', plan: first }
      : { type: 'found', findings: first.findings },
  )
  if (first.depth === 'none' || first.preview === 'read-only') return undefined

  const lacksUndo = isUpToDate ? [] : deploy.steps.filter((key) => !steps.get(key)?.undo)
  const findings = lacksUndo.map((key) => noUndo(key, steps.get(key) !== undefined))
  journal.note({
    type: 'found',
    findings: withWaivers(findings, [...accepted, ...ofProject.waivers], undefined),
  })
  if (!isUpToDate)
    journal.note({
      type: 'not-undone',
      stays: whatRollbackLeaves(deploy, lacksUndo, first),
      lost: whatIsLost(deploy, first),
    })
  const isStale = !dryRun && pre.length + deploy.copies.length + journal.ledger.recreating.length > 0
  return {
    first,
    planAgain: async () => (isStale ? plan(cluster, source, request) : first),
    unplanned: releases.filter(isTouched),
    versions: { from: deploy.from, to: deploy.to ?? '' },
    planning,
    shortfall: missingObjectsError(first),
  }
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
