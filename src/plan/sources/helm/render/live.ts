import { DIFF_MARKER, parseHelmArgs } from '../../../../clients/helm/args.ts'
import type { HelmCall, HelmReply } from '../../../../clients/helm/wrapper/server.ts'
import { runInterceptedHelmfile, selectOnly } from '../../../../clients/helmfile/cli.ts'
import { type Project, releaseForCall, unplannedReleaseError } from '../../../../clients/helmfile/project.ts'
import type { DeclaredRelease } from '../../../../clients/helmfile/state.ts'
import { reuseArgs } from '../../../../clients/helmfile/sync-command.ts'
import { namespacedName } from '../../../../objects/object.ts'
import type { Session } from '../../../../state/session.ts'
import { lazy } from '../../../../util/lazy.ts'
import { withPrivateFolder } from '../../../../util/temporary.ts'
import { awaitAll } from '../../../../util/time.ts'
import { addSecretValues } from '../secret-values.ts'
import { needsTurns, type RenderCall, takeOverCall, upgradeFor } from './call.ts'
import { withDiffPlugin } from './diff-plugin.ts'
import type { Render } from './output.ts'
import { type ClusterState, type PassOptions, RenderPass } from './pass.ts'

export interface LiveRendering {
  session: Session
  project: Project
  /** The cluster is read while helmfile starts. */
  cluster: Promise<ClusterState>
  /**
   * Renders through `helmfile apply`, so that `prepare` hooks see that command. They may then write, so this needs the
   * lock.
   */
  asApply: boolean
}

// How many releases helmfile prepares at once. It mostly waits, for a secret store or a chart's repository.
const CALLS_AT_ONCE = 8

/**
 * Renders what the sync will apply, in its order. `helmfile diff` calls Helm with the sync's own charts and values,
 * and runs no sync hook. The wrapper turns each of those calls into a dry run of the upgrade.
 */
export function renderLive(
  rendering: LiveRendering,
  options: Pick<PassOptions, 'cache' | 'earlier' | 'isStored'>,
): Promise<Render[]> {
  const { session, project, cluster } = rendering
  return withPrivateFolder('renders', async (scratch) => {
    const { renders, outdated, detached } = await runPass(rendering, { ...options, scratch })
    // Render again the releases that saw too few kinds: all `crds/` are applied before the sync, even those of later
    // charts.
    const again = { ...options, known: renders, scratch }
    const calls = detached.filter(({ release }) => outdated.includes(release))
    if (calls.length < outdated.length) return (await runPass(rendering, again, outdated)).renders
    const pass = new RenderPass(session, project, await cluster, again)
    await awaitAll(calls.map((call) => pass.render(call)))
    return [...pass.renders.values()]
  })
}

/** Renders some releases a second time, to see what differs. */
export async function renderAgain(
  rendering: LiveRendering,
  first: Render[],
  releases: DeclaredRelease[],
  isLater: boolean,
): Promise<Render[]> {
  const { renders } = await withPrivateFolder('renders', (scratch) =>
    runPass(rendering, { known: first, isLater, scratch }, releases),
  )
  return renders.filter(({ release }) => releases.includes(release))
}

interface PassResult {
  renders: Render[]
  /** The releases that saw other kinds than they will in the sync. */
  outdated: DeclaredRelease[]
  /** The calls that can be repeated without helmfile, for as long as the scratch folder lasts. */
  detached: RenderCall[]
}

/** Runs helmfile once over the releases. */
async function runPass(
  rendering: LiveRendering,
  { scratch, ...options }: PassOptions & { scratch: string },
  only?: DeclaredRelease[],
): Promise<PassResult> {
  const { session, project, cluster } = rendering
  const openPass = lazy(async () => new RenderPass(session, project, await cluster, options))
  const called: DeclaredRelease[] = []
  const detached = new Map<RenderCall, Promise<void>>()

  const render = async (call: RenderCall): Promise<void> => {
    const rendered = openPass().then((pass) => pass.render(call))
    if (!call.isDetached) return rendered
    detached.set(call, rendered)
    // A failure is thrown once helmfile has ended.
    rendered.catch(() => {})
  }

  const answer = async ({ args, cwd }: HelmCall): Promise<HelmReply> => {
    const diff = parseHelmArgs(args)
    const release = releaseForCall(project, diff, called)
    const isForPatches = diff.verb === 'template'
    if (release && !isForPatches) called.push(release)
    const secretPaths =
      release && (await addSecretValues(session.secrets, release.valueSources, { args, cwd }))
    if (isForPatches) {
      const result = await (await openPass()).renderForPatches(release, args, cwd)
      return { ...result, exitCode: result.exitCode ?? 1 }
    }
    if (!release) throw unplannedReleaseError(diff)
    if (only && !only.includes(release)) return { exitCode: 0 }
    const place = { cwd, scratch, signal: session.kube.signal }
    const { args: upgrade, ...own } = await takeOverCall(
      project,
      release,
      upgradeFor(project, release, diff),
      place,
    )
    await render({ ...own, release, upgrade, cwd, secretPaths })
    return { exitCode: 0, stdout: orderMarker(release) }
  }

  const output = await runHelmfileDiff(rendering, only, answer).finally(() =>
    awaitAll([...detached.values()]),
  )
  const pass = await openPass()
  const renders = [...pass.renders.values()]
  const placeOf = ({ release }: Render): number => output.indexOf(orderMarker(release))
  if (!needsTurns(project) && !only) renders.sort((one, other) => placeOf(one) - placeOf(other))
  return { renders, outdated: pass.outdated(renders), detached: [...detached.keys()] }
}

function runHelmfileDiff(
  { session: { kube }, project, asApply }: LiveRendering,
  only: DeclaredRelease[] | undefined,
  answer: (call: HelmCall) => Promise<HelmReply>,
): Promise<string> {
  // With needs included the selectors stay as they are, since others could select a namesake of a needed release.
  const invocation =
    only && project.invocation.needs.length === 0 ? selectOnly(project.invocation, only) : project.invocation
  const args = [
    ...(asApply ? ['apply', '--interactive'] : ['diff']),
    `--concurrency=${needsTurns(project) ? 1 : CALLS_AT_ONCE}`,
    ...invocation.needs,
    ...reuseArgs(project),
    `--diff-args=${DIFF_MARKER}`,
  ]
  const interception = { helm: project.helm, verbs: ['diff', 'template'], answer }
  return withDiffPlugin(project, kube.signal, (env) =>
    runInterceptedHelmfile({ ...invocation, env }, args, interception, {
      signal: kube.signal,
      input: asApply ? declineAllPrompts(project) : '',
    }),
  )
}

/**
 * Returns the stdin that answers "no" to `helmfile apply --interactive`. It asks once for each file with an uninstall,
 * and reads 4 KiB each time.
 */
function declineAllPrompts({ releases }: Project): string {
  const files = new Set(releases.filter(({ installed }) => !installed).map(({ file }) => file))
  return 'n\n'.repeat(2048 * files.size)
}

/**
 * Returns a marker that the wrapper prints for a release. helmfile prints the markers in the sync's order, however the
 * calls overlap.
 */
function orderMarker(release: DeclaredRelease): string {
  return `shipstep rendered ${namespacedName(release)} of ${release.file.path};`
}
