import { type HelmArgs, parseHelmArgs } from '../../clients/helm/args.ts'
import { parseArgv } from '../../clients/helm/flags.ts'
import type { HelmOutcome } from '../../clients/helm/wrapper/protocol.ts'
import type { GateConnection, HelmCall, HelmReply } from '../../clients/helm/wrapper/server.ts'
import { HelmfileError, runInterceptedHelmfile } from '../../clients/helmfile/cli.ts'
import {
  hasHooks,
  type Project,
  releaseForCall,
  unplannedReleaseError,
} from '../../clients/helmfile/project.ts'
import type { DeclaredRelease } from '../../clients/helmfile/state.ts'
import { hasStatus } from '../../clients/kube/api-error.ts'
import { namespacedName } from '../../objects/object.ts'
import type { ChangeSet } from '../../plan/diff/change-set.ts'
import type { DesiredObject } from '../../plan/model/unit.ts'
import { createNamespaces } from '../../plan/sources/helm/namespaces.ts'
import { isSkipped, type Release, releasesIn } from '../../plan/sources/helm/release.ts'
import { withDiffPlugin } from '../../plan/sources/helm/render/diff-plugin.ts'
import type { TaskOf } from '../../plan/tasks/task.ts'
import type { Rehearsal } from '../../state/session.ts'
import { errorMessage, ShipstepError } from '../../util/errors.ts'
import { without } from '../../util/lists.ts'
import type { RunContext } from '../context.ts'
import { assertDeployed } from './assert-deployed.ts'
import { applyCrds } from './crds.ts'
import type { Execution, GatedHelm } from './gated-helm.ts'
import { upgradeArgs } from './upgrade-args.ts'
import { saveWayBack } from './way-back.ts'

// The lines of helmfile's output that are shown without --debug: the logs of a hook with `showlogs`, and the one failure
// that helmfile only logs.
const SHOWN_OUTPUT = /^hook\[.*\] logs \||^kubedog tracking failed/

/** Runs `helmfile sync`. Its calls of Helm come back here through the wrapper, which holds each until its task is ready. */
export async function runHelmfile(execution: Execution, task: TaskOf<'helmfile'>): Promise<void> {
  const { run, plan, gatedHelm } = execution
  const { session, journal } = run
  const { kube, log } = session
  const { project, command, serialReason } = task
  const { helm } = project
  const releases = releasesIn(plan)
  noteSkippedReleases(execution)
  if (!command) return

  assertHooksMayRun(
    session.rehearsal,
    plan.releases.flatMap(({ settings }) => settings.helmfileHooks),
  )
  if (helm.major < 4) log.info(`Helm ${helm.version} has no server-side apply: this sync is client-side.`)
  if (serialReason)
    log.info(
      `This sync takes one release at a time, as ${serialReason}. Say so in \`needs\` to let others overlap.`,
    )
  for (const release of releases)
    if (release.action === 'uninstall') log.warn(`This sync uninstalls ${namespacedName(release)}.`)
  await createNamespaces(session, plan, plan.namespaces ?? [])
  await kube.untilMayWrite()
  log.debug(`$ ${command.display}`)
  const { invocation, args } = command
  const errors: unknown[] = []
  const start = (env: NodeJS.ProcessEnv): Promise<string> =>
    runInterceptedHelmfile(
      { ...invocation, env },
      args,
      {
        helm,
        verbs: ['upgrade', 'delete', 'uninstall', 'diff'],
        answer: helmCallHandler(execution, project, errors),
      },
      {
        signal: session.signal(),
        onLine: (line) => line.trim() && log[SHOWN_OUTPUT.test(line) ? 'info' : 'debug'](`  | ${line}`),
      },
    )
  const [ending] = await Promise.allSettled([
    args[0] === 'apply' ? withDiffPlugin(project, session.signal(), start) : start(invocation.env),
  ])
  const error: unknown = ending.status === 'rejected' ? ending.reason : undefined
  const finished = [...gatedHelm.calls.keys()].filter((it) => hasRunItsHooks(it, error))
  journal.note({ type: 'hooks-finished', releases: finished.map(namespacedName) })
  // What shipstep itself has met comes first, since it caused whatever helmfile reported afterwards.
  if (errors.length > 0) throw errors[0]
  gatedHelm.gate.assertNothingStopped()
  if (ending.status === 'rejected') throw error
  // Only a hook can have changed a release since its Helm has ended.
  await assertDeployed(session, releases, hasHooks(project) ? new Map() : gatedHelm.histories)
  if (plan.deployer?.kind !== 'helmfile') return
  const installed = plan.releases.filter(({ action }) => action !== 'uninstall')
  journal.note({
    type: 'helmfile-read',
    inventory: plan.deployer.inventory,
    releases: [],
    gone: without(releases.map(namespacedName), installed.map(namespacedName)),
  })
}

/** helmfile names each release that has failed, even if only its hook has. */
function hasRunItsHooks({ name }: Release, error: unknown): boolean {
  if (!(error instanceof HelmfileError)) return error === undefined
  const named = new RegExp(`failed processing release ${name.replace(/\W/g, '.')}:`)
  return error.outputMatches(/failed processing release /) && !error.outputMatches(named)
}

/** Counts the skipped releases as synced, and caches their renders, which the plan has just shown to equal their records. */
function noteSkippedReleases({ run, plan, gatedHelm }: Execution): void {
  const skipped = plan.releases.filter(isSkipped)
  const revisions = Object.fromEntries(
    skipped.map((it) => [namespacedName(it), it.history?.latest.record.uid ?? '']),
  )
  run.journal.note({ type: 'releases-skipped', revisions })
  for (const release of skipped) gatedHelm.cacheRender(release, release.history?.latest)
}

/** Returns the function that answers helmfile's calls of Helm. It adds to `errors` what it would otherwise throw. */
function helmCallHandler(
  execution: Execution,
  project: Project,
  errors: unknown[],
): (call: HelmCall) => Promise<HelmReply> {
  const { run, plan, loop, gatedHelm } = execution
  const tasks = plan.tasks.filter((it) => it.kind === 'release')
  const done: DeclaredRelease[] = []
  const answer = async (call: HelmCall): Promise<HelmReply> => {
    await run.session.kube.untilMayWrite()
    const parsed = parseHelmArgs(call.args)
    const declaration = releaseForCall(project, parsed, done)
    // A nested helmfile with its own selectors calls Helm even for a skipped release.
    if (declaration && plan.releases.some((it) => it.declaration === declaration && isSkipped(it)))
      return { exitCode: 0 }
    // `helmfile apply` asks whether the release has changed, and exit code 2 says that it has.
    if (parsed.verb === 'diff') return { exitCode: 2 }
    const task = tasks.find(({ release }) => release.declaration === declaration)
    if (!declaration || !task || targetsOtherCluster(call.args, project.invocation.context?.name))
      throw unplannedReleaseError(parsed)
    const { release } = task
    const obstacle = isUnderWay(release, gatedHelm) ? undefined : whyNotStarted(execution, task, done, errors)
    if (obstacle) return { exitCode: 1, stderr: `shipstep has not started this release, as ${obstacle}.\n` }
    const exitCode = await loop.attempt(task, () => syncRelease(execution, project, task, call))
    if (exitCode === 0 && completesRelease(parsed, release)) done.push(declaration)
    return { exitCode }
  }
  return (call) =>
    answer(call).catch((error: unknown) => {
      errors.push(error)
      return { exitCode: 1, stderr: 'shipstep did not let Helm go on.\n' }
    })
}

/** Whether Helm or a hook has already worked on the release. A `presync` hook may have deleted what only the sync makes again. */
function isUnderWay(release: Release, { calls }: GatedHelm): boolean {
  return calls.has(release) || release.settings.helmfileHooks.some(({ event }) => event.startsWith('pre'))
}

/** Returns why a release must not start now, if so. `done` are the releases that have been synced. */
function whyNotStarted(
  { gatedHelm: { calls, gate }, plan }: Execution,
  task: TaskOf<'release'>,
  done: DeclaredRelease[],
  errors: unknown[],
): string | undefined {
  if (errors.length > 0) return 'the run has failed'
  // helmfile would go on with its batch after a failure. A release that it may still reinstall has not failed for good.
  const [failed] =
    [...calls].find(
      ([it, hasFailed]) => hasFailed && (!it.settings.reinstallsIfForbidden || gate.hasStopped(it)),
    ) ?? []
  if (failed) return `${namespacedName(failed)} has failed`
  const missed = plan.tasks
    .filter((it) => it.kind === 'release')
    .find(
      ({ key, release: { declaration } }) =>
        task.after.includes(key) && declaration?.installed && !done.includes(declaration),
    )
  return missed && `${namespacedName(missed.release)} has to come first`
}

/** Runs Helm for one release, and returns its exit code. */
async function syncRelease(
  { run, plan, gatedHelm }: Execution,
  project: Project,
  task: TaskOf<'release'>,
  call: HelmCall,
): Promise<number> {
  const { session, journal } = run
  const { release } = task
  const parsed = parseHelmArgs(call.args)
  if (parsed.verb !== 'upgrade') await saveWayBackIfAllowed(run, release)
  const startHelm = async (gate: GateConnection): Promise<HelmOutcome> => {
    await applyCrds(session, plan, crdsDeletedBefore(plan, release))
    await session.kube.untilMayWrite()
    return call.start(
      parsed.verb === 'upgrade' ? upgradeArgs(call.args, release, project, plan, journal.deploy) : call.args,
      gate,
    )
  }
  const exitCode = await gatedHelm.call(release, parsed.verb, startHelm)
  // Helm takes a spared object for deleted. A reinstall goes on after its uninstall, or the release would stay absent.
  return exitCode || Number(completesRelease(parsed, release) && gatedHelm.gate.hasStopped(release))
}

/** helmfile needs no permission to create a Secret for an uninstall, and a quota or a namespace's deletion may forbid one. */
function saveWayBackIfAllowed(run: RunContext, release: Release): Promise<void> {
  return saveWayBack(run, release).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error
    run.session.log.warn(
      `A rollback will not be able to install ${namespacedName(release)} again, since its record could not be saved: ${errorMessage(error)}`,
    )
  })
}

/** Whether this Helm call finishes the release's task. The uninstall of a reinstall does not. */
function completesRelease({ verb }: HelmArgs, { action }: Release): boolean {
  return action === 'uninstall' ? verb !== 'upgrade' : verb === 'upgrade'
}

/**
 * Whether the flags point Helm at another cluster, around the gate. They did not when the helmfile was read for the
 * plan.
 */
function targetsOtherCluster(args: string[], context: string | undefined): boolean {
  return parseArgv(args).some(
    ({ name, value }) =>
      /^--kube(config|-apiserver)$/.test(name) || (name === '--kube-context' && value !== context),
  )
}

/** Stops a rehearsal that may not run helmfile's hooks, since helmfile cannot sync without them. */
export function assertHooksMayRun(rehearsal: Rehearsal | undefined, hooks: DeclaredRelease['hooks']): void {
  if (!rehearsal || rehearsal.allowsCommands || hooks.length === 0) return
  rehearsal.withheld.push(...hooks.map(({ event, command }) => `the ${event} hook ${command}`))
  throw new ShipstepError(
    'The rehearsal stops before the sync, since helmfile would run its hooks',
    'Pass --allow-commands if they are harmless.',
  )
}

/**
 * Returns the release's `crds/` that an earlier release has deleted in this sync. Helm would install them, but is told
 * to skip CRDs.
 */
function crdsDeletedBefore({ changes }: ChangeSet, release: Release): DesiredObject[] {
  return changes.flatMap(({ action, desired }) =>
    action === 'recreate' && desired?.origin === 'crds' && desired.unit === release ? [desired] : [],
  )
}
