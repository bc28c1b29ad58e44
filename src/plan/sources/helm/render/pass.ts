import { isDeepStrictEqual } from 'node:util'
import pLimit from 'p-limit'
import type { ReleaseHistory } from '../../../../clients/helm/records.ts'
import type { Project } from '../../../../clients/helmfile/project.ts'
import type { DeclaredRelease } from '../../../../clients/helmfile/state.ts'
import type { Discovery, KindChanges } from '../../../../clients/kube/discovery.ts'
import { type CrdSpec, parseCrd } from '../../../../objects/crd.ts'
import { kindKeyOf, namespacedName } from '../../../../objects/object.ts'
import type { Session } from '../../../../state/session.ts'
import type { ChildResult } from '../../../../util/child.ts'
import { awaitAll } from '../../../../util/time.ts'
import { isStuck } from '../release.ts'
import type { RenderCache } from './cache.ts'
import { RENDERS_AT_ONCE, type RenderCall } from './call.ts'
import { readChartFiles } from './chart-files.ts'
import { ignoresClock } from './clock-probe.ts'
import { hasHiddenInputs, hashHelmCall, repeatLookups, withKinds } from './inputs.ts'
import type { Render } from './output.ts'
import { type ReleaseToRender, renderFromRecord, renderWithHelm } from './release.ts'
import { type Renderer, runHelmInView } from './renderer.ts'

export type Histories = Map<DeclaredRelease, ReleaseHistory | undefined>

/** What the renders are made against. */
export interface ClusterState {
  discovery: Discovery
  histories: Histories
}

export interface PassOptions {
  /** What an earlier pass of the same plan has rendered, in the sync's order. */
  known?: Render[]
  /** The renders of an earlier plan, which are the best guess at the kinds until this plan has its own. */
  earlier?: Render[]
  /** A second render, which only shows what is random, has no cache. */
  cache?: RenderCache
  /** The run will store its renders' entries in the ledger, so it pays to make more of them cacheable. */
  isStored?: boolean
  /** Renders as the revision after the next. */
  isLater?: boolean
}

/** The renders of one run of helmfile. */
export class RenderPass {
  readonly renders: Map<DeclaredRelease, Render>
  readonly #session: Session
  readonly #project: Project
  readonly #cluster: ClusterState
  readonly #options: PassOptions
  /** The kinds that each call of Helm was shown. */
  readonly #shown: { release: DeclaredRelease; kinds: KindChanges; isForPatches: boolean }[] = []
  readonly #helms = pLimit(RENDERS_AT_ONCE)
  // Post-renderers take turns, since many write to a file of a fixed name.
  readonly #postRenderers = pLimit(1)

  constructor(session: Session, project: Project, cluster: ClusterState, options: PassOptions) {
    this.#session = session
    this.#project = project
    this.#cluster = cluster
    this.#options = options
    this.renders = new Map(options.known?.map((render) => [render.release, render]))
  }

  /** Runs the `helm template` by which helmfile renders a chart that it will patch, before it syncs any release of that file. */
  renderForPatches(release: DeclaredRelease | undefined, args: string[], cwd: string): Promise<ChildResult> {
    return this.#helms(() => {
      const renderer = this.#rendererFor(release, cwd, true)
      if (release) this.#shown.push({ release, kinds: renderer.kinds, isForPatches: true })
      return runHelmInView(renderer, args)
    })
  }

  async render(call: RenderCall): Promise<void> {
    const { release, secretPaths } = call
    this.#session.log.progress(`Rendering ${namespacedName(release)}`)
    const history = this.#cluster.histories.get(release)
    const request = isStuck(history) ? undefined : await this.#requestFor(call)
    const found = request ? ((await this.#fromCache(request)) ?? (await this.#fromHelm(request))) : undefined
    const render = { objects: [], ...found, release, secretPaths }
    this.renders.set(release, render)
    await this.#options.cache?.add(render, history)
  }

  /** The releases that were shown other kinds than they will see in a sync of this order. */
  outdated(inOrder: Render[]): DeclaredRelease[] {
    const wrong = this.#shown.filter(
      ({ release, kinds, isForPatches }) =>
        !isDeepStrictEqual(kinds, this.#kindsFor(inOrder, release, isForPatches)),
    )
    return [...new Set(wrong.map(({ release }) => release))]
  }

  async #requestFor(call: RenderCall): Promise<ReleaseToRender> {
    const { release, upgrade, cwd, chartPath } = call
    const { cache } = this.#options
    const files = chartPath ? await readChartFiles(chartPath) : undefined
    const surroundings = [
      this.#project.helm.printedVersion,
      namespacedName(release),
      this.#session.serverVersion,
    ]
    const isKnowable = cache && files && !hasHiddenInputs(upgrade.flags)
    return {
      ...call,
      files,
      hash: isKnowable ? await hashHelmCall(upgrade.flags, cwd, files, surroundings) : undefined,
      isSecond: !cache,
      isPatched: this.#shown.some((it) => it.release === release && it.isForPatches),
      isDeployedValid: cache?.storedEntryOf(release) !== undefined,
    }
  }

  async #fromCache(request: ReleaseToRender): Promise<Render | undefined> {
    const { kube, secrets } = this.#session
    const { release, cwd } = request
    const renderer = this.#rendererFor(release, cwd, false)
    const { history, kinds } = renderer
    const hash = this.#hashFor(request, renderer)
    const lookUp = (urls: string[]): ReturnType<typeof repeatLookups> => repeatLookups(kube, secrets, urls)
    const entry = hash && (await this.#options.cache?.find(release, hash, history, lookUp))
    if (!entry) return undefined
    this.#shown.push({ release, kinds, isForPatches: false })
    if (entry.render || !history) return entry.render
    const render = await renderFromRecord(renderer, request, await history.latest.content(), entry.crdFiles)
    return { ...render, inputs: { ...entry.inputs, onTimeOrChance: false }, lookups: entry.reads }
  }

  async #fromHelm(request: ReleaseToRender): Promise<Render> {
    const { release, upgrade, cwd } = request
    const { cache, known, earlier } = this.#options
    // The kinds are chosen only once it is this release's turn, when the most is known of those before it.
    const render = (isSecond: boolean): Promise<Render> =>
      this.#helms(async () => {
        const renderer = this.#rendererFor(release, cwd, false)
        this.#shown.push({ release, kinds: renderer.kinds, isForPatches: false })
        const made = await renderWithHelm(renderer, {
          ...request,
          isSecond,
          hash: this.#hashFor(request, renderer),
        })
        return isSecond ? made : this.#withClockProbed(made, renderer, request)
      })
    if (upgrade.flags.some(({ name }) => name === '--post-renderer'))
      return this.#postRenderers(render, request.isSecond)
    if (!cache?.storedEntryOf(release)?.isRandom || known || earlier) return render(request.isSecond)

    // The chart is known to be random, so start the second render that the plan will need at once.
    const [first, second] = await awaitAll([render(false), render(true)])
    return { ...first, second: second.failure ? undefined : second }
  }

  /** Finds out, once for a revision, whether an unchanged release could be cached although it mentions the time. */
  async #withClockProbed(render: Render, renderer: Renderer, request: ReleaseToRender): Promise<Render> {
    const { cache, isStored } = this.#options
    const { inputs, contentHash, renderHash } = render
    if (!isStored || !inputs?.onTimeOrChance) return render
    if (contentHash !== (await renderer.history?.latest.content())?.contentHash) return render
    const readsClock =
      cache?.storedEntryOf(render.release)?.readsClock || !(await ignoresClock(renderer, request, renderHash))
    return { ...render, readsClock, inputs: { ...inputs, onTimeOrChance: readsClock } }
  }

  #hashFor({ hash }: ReleaseToRender, { discovery, kinds }: Renderer): ReleaseToRender['hash'] {
    return hash && withKinds(hash, discovery.kindsAfter(kinds))
  }

  #rendererFor(release: DeclaredRelease | undefined, cwd: string, isForPatches: boolean): Renderer {
    const { kube, secrets } = this.#session
    const { discovery, histories } = this.#cluster
    const { known, earlier, isLater } = this.#options
    return {
      project: this.#project,
      kube,
      secrets,
      cwd,
      discovery,
      kinds: this.#kindsFor(
        (known ? undefined : earlier) ?? [...this.renders.values()],
        release,
        isForPatches,
      ),
      history: release && histories.get(release),
      revisionShift: isLater ? 1 : 0,
      reads: new Map(),
    }
  }

  #kindsFor(all: Render[], release: DeclaredRelease | undefined, isForPatches: boolean): KindChanges {
    return this.#cluster.discovery.changesBy(definitionsBefore(this.#project, all, release, isForPatches))
  }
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
