import { availableParallelism } from 'node:os'
import { isDeepStrictEqual } from 'node:util'
import pLimit from 'p-limit'
import { DIFF_MARKER, parseHelmArgs } from '../../../../clients/helm/args.ts'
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
import { type Precedent, renderRelease } from './release.ts'
import { helmInView } from './renderer.ts'

export interface LiveCluster {
  kube: KubeClient
  discovery: Discovery
  log: Log
  secrets: Secrets
  /** Releases that Helm cannot render, such as stuck ones. */
  skips: (release: DeclaredRelease) => boolean
  serverVersion: string
  historyOf: (release: DeclaredRelease) => ReleaseHistory | undefined
  proofs: RenderCacheEntry[]
  /** A dry run stores no proof, and makes no second plan. */
  keepsInputs: boolean
  /** helmfile's `prepare` hooks are told that the command is `apply`. They may then write, so this needs the lock. */
  asApply: boolean
}

// Each Helm takes over 100 MiB, and more than a core.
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
  // Every `crds/` is applied before the sync, so a chart may ask about a kind that a later chart brings.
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
    { ...cluster, proofs: [], keepsInputs: false },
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

/** Also gives the releases that saw other kinds than they will in the sync. */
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
    proofs,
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
  // Many post-renderers write to a file of a fixed name.
  const postRendering = pLimit(1)

  const answer = async ({ args, cwd }: HelmCall): Promise<HelmReply> => {
    const call = parseHelmArgs(args)
    const release = releaseForCall(project, call, called)
    if (release && call.verb !== 'template') called.push(release)
    // helmfile renders a chart before it patches it, and does so before it syncs any release of that file.
    const isForPatches = call.verb === 'template'
    // Until this pass has its own renders, the earlier plan's are the best guess at the kinds.
    const guess = known.length === 0 && earlier.length > 0 ? earlier : [...renders.values()]
    const kinds = kindsFor(guess, release, isForPatches)
    const renderer = {
      project,
      kube,
      secrets,
      cwd,
      kinds,
      newestRevision: release && historyOf(release)?.latest.number,
      revisionShift: isLater ? 1 : 0,
      reads: new Map(),
    }
    if (release) seen.push({ release, kinds, isForPatches })
    const secretPlaces = release && (await addSecretValues(secrets, release.valueSources, { args, cwd }))
    if (isForPatches) {
      const result = await helmInView(renderer, args)
      return { ...result, exitCode: result.exitCode ?? 1 }
    }
    if (!release) throw unplannedReleaseError(call)
    if (only && !only.includes(release)) return { exitCode: 0 }
    log.progress(`Rendering ${namespacedName(release)}`)
    const isPatched = seen.some((it) => it.release === release && it.isForPatches)
    const precedent: Precedent = {
      earlier: earlierOf(release),
      proof: proofs.find((it) => it.release === namespacedName(release)),
      history: historyOf(release),
      cluster: [serverVersion, ...discovery.kindsAfter(kinds)],
      keepsInputs,
      isSecond,
      isPatched,
    }
    const render = async (): Promise<Render> =>
      skips(release) ? { release, objects: [] } : renderRelease(renderer, release, call, precedent)
    const isPostRendered = call.flags.some(({ name }) => name === '--post-renderer')
    const isRenderedTwice =
      precedent.proof?.isRandom && !precedent.earlier && !isPostRendered && !skips(release)
    const bare = { ...precedent, proof: undefined, keepsInputs: false, isSecond: true }
    const [first, second] = await awaitAll([
      isPostRendered ? postRendering(render) : render(),
      isRenderedTwice
        ? renderRelease({ ...renderer, reads: new Map() }, release, call, bare)
        : Promise.resolve(undefined),
    ])
    renders.set(release, { ...first, secretPlaces, second: second?.failure ? undefined : second })
    return { exitCode: 0, stdout: receiptFor(release) }
  }

  // Other selectors could bring up a namesake of a release that is only needed.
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
      input: asApply ? refusalsFor(project) : '',
    }),
  )
  const inOrder = [...renders.values()]
  if (concurrency > 1 && !only)
    inOrder.sort(
      (one, other) => output.indexOf(receiptFor(one.release)) - output.indexOf(receiptFor(other.release)),
    )
  const outdated = seen
    .filter(
      ({ release, kinds, isForPatches }) =>
        !isDeepStrictEqual(kinds, kindsFor(inOrder, release, isForPatches)),
    )
    .map(({ release }) => release)
  return { renders: inOrder, outdated: [...new Set(outdated)] }
}

/** No diff reports a change, so `helmfile apply` asks only about uninstalls: once for a file, reading 4 KiB each time. */
function refusalsFor({ releases }: Project): string {
  const files = new Set(releases.filter(({ installed }) => !installed).map(({ file }) => file))
  return 'n\n'.repeat(2048 * files.size)
}

/** However the calls overlap, helmfile prints their output in the order of the sync. */
function receiptFor(release: DeclaredRelease): string {
  return `shipstep rendered ${namespacedName(release)} of ${release.file.path};`
}

/** One at a time if hooks run around the renders, or if helmfile would hold back a receipt. */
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
  // Sorted, so that the order in which renders end makes no difference.
  return [...new Map(definitions.map((definition) => [kindKeyOf(definition), definition]))]
    .sort(([one], [other]) => one.localeCompare(other))
    .map(([, definition]) => definition)
}
