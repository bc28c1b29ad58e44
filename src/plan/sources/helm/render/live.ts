import { availableParallelism } from 'node:os'
import { isDeepStrictEqual } from 'node:util'
import pLimit from 'p-limit'
import { DIFF_MARKER, type HelmArgs, parseHelmArgs } from '../../../../clients/helm/args.ts'
import type { ReleaseHistory } from '../../../../clients/helm/records.ts'
import type { HelmCall, HelmReply } from '../../../../clients/helm/wrapper/server.ts'
import { runInterceptedHelmfile, selectOnly } from '../../../../clients/helmfile/cli.ts'
import { type Project, releaseForCall, unplannedReleaseError } from '../../../../clients/helmfile/project.ts'
import type { DeclaredRelease } from '../../../../clients/helmfile/state.ts'
import { reuseArgs } from '../../../../clients/helmfile/sync-command.ts'
import type { KubeClient } from '../../../../clients/kube/client.ts'
import type { Discovery, KindChanges } from '../../../../clients/kube/discovery.ts'
import { type CrdSpec, parseCrd } from '../../../../objects/crd.ts'
import { kindKeyOf, namespacedName } from '../../../../objects/object.ts'
import type { Secrets } from '../../../../objects/secrets/secrets.ts'
import type { RenderCacheEntry } from '../../../../state/ledger/render-cache.ts'
import type { Log } from '../../../../util/log.ts'
import { awaitAll } from '../../../../util/time.ts'
import { addSecretValues } from '../secret-values.ts'
import { withDiffPlugin } from './diff-plugin.ts'
import type { Render } from './output.ts'
import { type RenderCaches, renderRelease } from './release.ts'
import { type Renderer, runHelmInView } from './renderer.ts'

export interface LiveCluster {
  kube: KubeClient
  discovery: Discovery
  log: Log
  secrets: Secrets
  /** Releases that Helm cannot render, such as stuck ones. */
  skips: (release: DeclaredRelease) => boolean
  serverVersion: string
  historyOf: (release: DeclaredRelease) => ReleaseHistory | undefined
  cacheEntries: RenderCacheEntry[]
  /** Whether to record each render's inputs. A dry run has no use for them. */
  keepsInputs: boolean
  /**
   * Renders through `helmfile apply`, so that `prepare` hooks see that command. They may then write, so this needs the
   * lock.
   */
  asApply: boolean
}

// More renders at once do not pay, since each Helm takes over 100 MiB and more than a core.
const MOST_AT_ONCE = 4

/**
 * Renders what the sync will apply, in its order. `helmfile diff` calls Helm with the sync's own charts and values,
 * and runs no sync hook. The wrapper turns each of those calls into a dry run of the upgrade.
 */
export async function renderLive(
  project: Project,
  cluster: LiveCluster,
  earlier: Render[] = [],
): Promise<Render[]> {
  const { renders, outdated } = await renderPass(project, cluster, { known: [], earlier })
  // Render again the releases that saw too few kinds: all `crds/` are applied before the sync, even those of later
  // charts.
  if (outdated.length === 0) return renders
  return (await renderPass(project, cluster, { known: renders, only: outdated, earlier })).renders
}

/** Renders some releases a second time, to see what differs. */
export async function renderAgain(
  project: Project,
  cluster: LiveCluster,
  first: Render[],
  releases: DeclaredRelease[],
  isLater: boolean,
): Promise<Render[]> {
  const { renders } = await renderPass(
    project,
    { ...cluster, cacheEntries: [], keepsInputs: false },
    {
      known: first,
      only: releases,
      earlier: [],
      isLater,
      isSecond: true,
    },
  )
  return renders.filter(({ release }) => releases.includes(release))
}

interface Pass {
  /** What an earlier pass of the same plan has rendered, in the sync's order. */
  known: Render[]
  only?: DeclaredRelease[]
  /** The renders of an earlier plan, which are kept where they still hold. */
  earlier: Render[]
  isLater?: boolean
  isSecond?: boolean
}

/** Runs helmfile once over the releases. `outdated` are those that saw other kinds than they will in the sync. */
async function renderPass(
  project: Project,
  {
    kube,
    discovery,
    log,
    secrets,
    skips,
    serverVersion,
    historyOf,
    cacheEntries,
    keepsInputs,
    asApply,
  }: LiveCluster,
  { known, only, earlier, isLater = false, isSecond = false }: Pass,
): Promise<{ renders: Render[]; outdated: DeclaredRelease[] }> {
  const renders = new Map(known.map((render) => [render.release, render]))
  const earlierOf = (release: DeclaredRelease): Render | undefined =>
    earlier.find((it) => namespacedName(it.release) === namespacedName(release))
  const seen: { release: DeclaredRelease; kinds: KindChanges; isForPatches: boolean }[] = []
  const kindsFor = (
    all: Render[],
    release: DeclaredRelease | undefined,
    isForPatches: boolean,
  ): KindChanges => discovery.changesBy(definitionsBefore(project, all, release, isForPatches))
  const called: DeclaredRelease[] = []
  // Post-renderers take turns, since many write to a file of a fixed name.
  const postRendering = pLimit(1)

  const renderOne = async (renderer: Renderer, release: DeclaredRelease, call: HelmArgs): Promise<Render> => {
    log.progress(`Rendering ${namespacedName(release)}`)
    if (skips(release)) return { release, objects: [] }
    const caches: RenderCaches = {
      earlier: earlierOf(release),
      cacheEntry: cacheEntries.find((it) => it.release === namespacedName(release)),
      history: historyOf(release),
      cluster: [serverVersion, ...discovery.kindsAfter(renderer.kinds)],
      keepsInputs,
      isSecond,
      isPatched: seen.some((it) => it.release === release && it.isForPatches),
    }
    const render = (): Promise<Render> => renderRelease(renderer, release, call, caches)
    if (call.flags.some(({ name }) => name === '--post-renderer')) return postRendering(render)
    if (!caches.cacheEntry?.isRandom || caches.earlier) return render()

    // The chart is known to be random, so start the second render that the plan will need at once.
    const uncached: RenderCaches = { ...caches, cacheEntry: undefined, keepsInputs: false, isSecond: true }
    const [first, second] = await awaitAll([
      render(),
      renderRelease({ ...renderer, reads: new Map() }, release, call, uncached),
    ])
    return { ...first, second: second.failure ? undefined : second }
  }

  const rendererFor = (
    release: DeclaredRelease | undefined,
    isForPatches: boolean,
    cwd: string,
  ): Renderer => {
    // Until this pass has its own renders, the earlier plan's are the best guess at the kinds.
    const guess = known.length === 0 && earlier.length > 0 ? earlier : [...renders.values()]
    const kinds = kindsFor(guess, release, isForPatches)
    if (release) seen.push({ release, kinds, isForPatches })
    const latest = release && historyOf(release)?.latest
    return {
      project,
      kube,
      secrets,
      cwd,
      kinds,
      newestRevision: latest?.number,
      failsPending: latest?.status !== latest?.record.labels?.status,
      revisionShift: isLater ? 1 : 0,
      reads: new Map(),
    }
  }

  const answer = async ({ args, cwd }: HelmCall): Promise<HelmReply> => {
    const call = parseHelmArgs(args)
    const release = releaseForCall(project, call, called)
    // helmfile calls `helm template` to render a chart that it will patch, before it syncs any release of that file.
    const isForPatches = call.verb === 'template'
    if (release && !isForPatches) called.push(release)
    const renderer = rendererFor(release, isForPatches, cwd)
    const secretPaths = release && (await addSecretValues(secrets, release.valueSources, { args, cwd }))
    if (isForPatches) {
      const result = await runHelmInView(renderer, args)
      return { ...result, exitCode: result.exitCode ?? 1 }
    }
    if (!release) throw unplannedReleaseError(call)
    if (only && !only.includes(release)) return { exitCode: 0 }
    renders.set(release, { ...(await renderOne(renderer, release, call)), secretPaths })
    return { exitCode: 0, stdout: orderMarker(release) }
  }

  // With needs included the selectors stay as they are, since others could select a namesake of a needed release.
  const invocation =
    only && project.invocation.needs.length === 0 ? selectOnly(project.invocation, only) : project.invocation
  const concurrency = concurrencyFor(project)
  const args = [
    ...(asApply ? ['apply', '--interactive'] : ['diff']),
    `--concurrency=${concurrency}`,
    ...invocation.needs,
    ...reuseArgs(project),
    `--diff-args=${DIFF_MARKER}`,
  ]
  const interception = { helm: project.helm, verbs: ['diff', 'template'], answer }
  const output = await withDiffPlugin(project, kube.signal, (env) =>
    runInterceptedHelmfile({ ...invocation, env }, args, interception, {
      signal: kube.signal,
      input: asApply ? declineAllPrompts(project) : '',
    }),
  )
  const inOrder = [...renders.values()]
  if (concurrency > 1 && !only)
    inOrder.sort(
      (one, other) => output.indexOf(orderMarker(one.release)) - output.indexOf(orderMarker(other.release)),
    )
  const outdated = seen
    .filter(
      ({ release, kinds, isForPatches }) =>
        !isDeepStrictEqual(kinds, kindsFor(inOrder, release, isForPatches)),
    )
    .map(({ release }) => release)
  return { renders: inOrder, outdated: [...new Set(outdated)] }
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

/** Renders go one at a time if hooks run around them, or if `suppressDiff` would hide a release's marker. */
function concurrencyFor({ releases }: Project): number {
  const needsTurns = ({ hooks, suppressesDiff }: DeclaredRelease): boolean =>
    suppressesDiff || hooks.some(({ event }) => event === 'prepare' || event === 'cleanup')
  return releases.some(needsTurns) ? 1 : Math.min(availableParallelism(), MOST_AT_ONCE)
}

/** The CRDs that will be in place when Helm renders this release: every `crds/`, and earlier releases' templates. */
function definitionsBefore(
  { options }: Project,
  all: Render[],
  release: DeclaredRelease | undefined,
  isForPatches: boolean,
): CrdSpec[] {
  const own = all.findIndex(
    ({ release: other }) =>
      release &&
      (isForPatches
        ? other.file.path === release.file.path
        : namespacedName(other) === namespacedName(release)),
  )
  const definitions = all.flatMap(({ objects }, index) =>
    objects
      .filter(({ origin }) => (origin === 'crds' ? !options.skipCrds : own < 0 || index < own))
      .flatMap(({ manifest }) => parseCrd(manifest) ?? []),
  )
  // Sort them, so that the order in which renders end makes no difference.
  return [...new Map(definitions.map((definition) => [kindKeyOf(definition), definition]))]
    .sort(([one], [other]) => one.localeCompare(other))
    .map(([, definition]) => definition)
}
