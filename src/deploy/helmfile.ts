import { type HelmArgs, parseHelmArgs } from '../clients/helm/args.ts'
import { parseArgv } from '../clients/helm/flags.ts'
import type { GateConnection, HelmCall, HelmOutcome, HelmReply } from '../clients/helm/wrapper/server.ts'
import { runInterceptedHelmfile } from '../clients/helmfile/cli.ts'
import { type Project, releaseForCall, unplannedReleaseError } from '../clients/helmfile/project.ts'
import type { DeclaredRelease } from '../clients/helmfile/state.ts'
import { namespacedName } from '../objects/object.ts'
import type { DesiredObject } from '../plan/diff/unit.ts'
import type { ChangeSet } from '../plan/rules/change-set.ts'
import { createNamespaces } from '../plan/sources/helm/namespaces.ts'
import { isSkipped, type Release, releasesIn } from '../plan/sources/helm/release.ts'
import { withDiffPlugin } from '../plan/sources/helm/render/diff-plugin.ts'
import type { TaskOf } from '../plan/task.ts'
import type { Rehearsal } from '../state/session.ts'
import { ShipstepError } from '../util/errors.ts'
import { applyCrds } from './crds.ts'
import type { Execution } from './deploy.ts'
import { assertDeployed } from './deployed.ts'
import { noteSkipped, withHooksSettled } from './skipped.ts'
import { upgradeArgs } from './upgrade-args.ts'

// The output of a hook that has `showlogs`, and the one failure that helmfile only logs.
const IS_ASKED_FOR = /^hook\[.*\] logs \||^kubedog tracking failed/

/** Runs `helmfile sync`. Its calls of Helm come back here through the wrapper, which holds each until its task is ready. */
export async function runHelmfile(execution: Execution, task: TaskOf<'helmfile'>): Promise<void> {
  const { run, plan } = execution
  const { session } = run
  const { kube, log } = session
  const { project, command, oneAtATime } = task
  const { helm } = project
  const releases = releasesIn(plan)
  await noteSkipped(execution)
  if (!command) return

  assertHooksMayRun(
    session.rehearsal,
    plan.releases.flatMap(({ settings }) => settings.helmfileHooks),
  )
  if (helm.major < 4) log.info(`Helm ${helm.version} has no server-side apply: this sync is client-side.`)
  if (oneAtATime)
    log.info(
      `This sync takes one release at a time, as ${oneAtATime}. Say so in \`needs\` to let others overlap.`,
    )
  for (const release of releases)
    if (release.action === 'uninstall') log.warn(`This sync uninstalls ${namespacedName(release)}.`)
  await createNamespaces(session, plan, plan.namespaces ?? [])
  kube.assertMayWrite()
  log.debug(`$ ${command.display}`)
  const { invocation, args } = command
  const start = (env: NodeJS.ProcessEnv): Promise<string> =>
    runInterceptedHelmfile(
      { ...invocation, env },
      args,
      { helm, verbs: ['upgrade', 'delete', 'uninstall', 'diff'], answer: answerer(execution, project) },
      {
        signal: session.signal(),
        onLine: (line) => line.trim() && log[IS_ASKED_FOR.test(line) ? 'info' : 'debug'](`  | ${line}`),
      },
    )
  await withHooksSettled(run, () =>
    args[0] === 'apply' ? withDiffPlugin(project, session.signal(), start) : start(invocation.env),
  )
  await assertDeployed(session, releases)
}

function answerer(execution: Execution, project: Project): (call: HelmCall) => Promise<HelmReply> {
  const {
    run: { session, report },
    plan,
    loop,
  } = execution
  const tasks = plan.tasks.filter((it) => it.kind === 'release')
  const done: DeclaredRelease[] = []
  const notStarted = (why: string): HelmReply => ({
    exitCode: 1,
    stderr: `shipstep has not started this release, as ${why}.\n`,
  })
  return async (call) => {
    session.kube.assertMayWrite()
    const parsed = parseHelmArgs(call.args)
    const declaration = releaseForCall(project, parsed, done)
    // A nested helmfile with selectors of its own comes to it all the same.
    if (declaration && plan.releases.some((it) => it.declaration === declaration && isSkipped(it)))
      return { exitCode: 0 }
    // `helmfile apply` asks whether the release has changed.
    if (parsed.verb === 'diff') return { exitCode: 2 }
    const turn = tasks.find(({ release }) => release.declaration === declaration)
    if (!declaration || !turn || leadsElsewhere(call.args, project.invocation.context?.name))
      throw unplannedReleaseError(parsed)

    // helmfile goes on to the other releases of a batch after one has failed.
    // One that it may still reinstall has not failed for good.
    const failed = [...report.failed].find(
      (it) => plan.units.includes(it) && !it.settings.reinstallsIfForbidden,
    )
    if (failed && !report.begun.has(turn.release)) return notStarted(`${namespacedName(failed)} has failed`)
    const missed = tasks.find(
      ({ key, release }) =>
        turn.after.includes(key) && release.declaration?.installed && !done.includes(release.declaration),
    )
    if (missed) return notStarted(`${namespacedName(missed.release)} has to come first`)
    const exitCode = await loop.attempt(turn, () => syncRelease(execution, project, turn, call))
    if (exitCode === 0 && completes(parsed, turn.release)) done.push(declaration)
    return { exitCode }
  }
}

/** Gives Helm's exit code. */
function syncRelease(
  { run: { session, store }, plan, gatedHelm, afterTask }: Execution,
  project: Project,
  task: TaskOf<'release'>,
  call: HelmCall,
): Promise<number> {
  const { release } = task
  const parsed = parseHelmArgs(call.args)
  const startHelm = async (passage: GateConnection): Promise<HelmOutcome> => {
    await applyCrds(session, plan, crdsDeletedBefore(plan, release))
    session.kube.assertMayWrite()
    return call.start(
      parsed.verb === 'upgrade' ? upgradeArgs(call.args, release, project, plan, store.ledger) : call.args,
      passage,
    )
  }
  return gatedHelm.call(release, parsed.verb, startHelm, (ledger) =>
    completes(parsed, release) ? afterTask(ledger, task, false) : ledger,
  )
}

/** A reinstall's uninstall is not yet its sync. */
function completes({ verb }: HelmArgs, { action }: Release): boolean {
  return action === 'uninstall' ? verb !== 'upgrade' : verb === 'upgrade'
}

/** The helmfile named no other cluster when it was read for the plan. With these flags, Helm would go round the gate. */
function leadsElsewhere(args: string[], context: string | undefined): boolean {
  return parseArgv(args).some(
    ({ name, value }) =>
      /^--kube(config|-apiserver)$/.test(name) || (name === '--kube-context' && value !== context),
  )
}

/** helmfile cannot leave out its sync hooks alone, so a rehearsal that may not run them ends here. */
export function assertHooksMayRun(rehearsal: Rehearsal | undefined, hooks: DeclaredRelease['hooks']): void {
  if (!rehearsal || rehearsal.allowsCommands || hooks.length === 0) return
  rehearsal.withheld.push(...hooks.map(({ event, command }) => `the ${event} hook ${command}`))
  throw new ShipstepError(
    'The rehearsal stops before the sync, since helmfile would run its hooks',
    'Pass --allow-commands if they are harmless.',
  )
}

/** Helm installs a missing `crds/` CRD itself, but has been told to skip them. */
function crdsDeletedBefore({ changes }: ChangeSet, release: Release): DesiredObject[] {
  return changes.flatMap(({ action, desired }) =>
    action === 'recreate' && desired?.origin === 'crds' && desired.unit === release ? [desired] : [],
  )
}
