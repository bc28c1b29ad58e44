import pLimit from 'p-limit'
import {
  deletesOnApiVersionChange,
  SERVER_DRY_RUN_SINCE,
  supports,
  TAKES_OWNERSHIP_SINCE,
} from '../../../../clients/helm/binary.ts'
import { flagValue, isFlagOn } from '../../../../clients/helm/flags.ts'
import { type ReleaseHistory, readHistory, recordStorage } from '../../../../clients/helm/records.ts'
import type { HelmfileOptions } from '../../../../clients/helmfile/options.ts'
import { folderOfRelease, loadProject, type Project } from '../../../../clients/helmfile/project.ts'
import { type DeclaredRelease, isNeededBy } from '../../../../clients/helmfile/state.ts'
import { namespacedName } from '../../../../objects/object.ts'
import { mergeSecretPaths } from '../../../../objects/secrets/secret-paths.ts'
import { EMPTY_LEDGER, type Ledger } from '../../../../state/ledger/format.ts'
import { abandonedRevisions } from '../../../../state/ledger/history.ts'
import type { Session } from '../../../../state/session.ts'
import { awaitAll, sleep } from '../../../../util/time.ts'
import type { DesiredState } from '../../../model/unit.ts'
import type { RenderAgain } from '../../source.ts'
import { readOutsideRevision } from '../outside-revisions.ts'
import { isStuck, type Release, type ReleaseDraft, releasesFrom, releasesIn } from '../release.ts'
import { RenderCache } from '../render/cache.ts'
import { type LiveRendering, renderAgain, renderLive } from '../render/live.ts'
import { asRendered, type Render } from '../render/output.ts'
import type { ClusterState, Histories } from '../render/pass.ts'
import { addRecordedSecrets, addSecretValues } from '../secret-values.ts'
import type { ReleaseSettings } from '../settings.ts'

/** A helmfile, rendered for this cluster. */
export interface HelmfileRender {
  state: DesiredState
  again: RenderAgain
  /** What a later plan of the same run starts from. */
  renders: Render[]
  histories: Histories
  cache: RenderCache
}

export function openProject(session: Session, options: Partial<HelmfileOptions> = {}): Promise<Project> {
  return loadProject({ ...session.helmfile, ...options }, session.kube.context, session.env, session.signal())
}

export async function readHistories(
  { kube, env, readConcurrency }: Session,
  releases: DeclaredRelease[],
  abandoned?: Set<string>,
): Promise<Histories> {
  const read = async (release: DeclaredRelease): Promise<[DeclaredRelease, ReleaseHistory | undefined]> => [
    release,
    await readHistory(kube, recordStorage(env), release, abandoned),
  ]
  return new Map(await pLimit(readConcurrency).map(releases, read))
}

export interface RenderOptions {
  /** Leaves a release that fails to render to Helm, instead of throwing. */
  mayFail?: boolean
  /** An earlier result, from which unchanged renders are reused. */
  earlier?: HelmfileRender
  ledger?: Ledger
  /** The run will store the render cache. */
  isStored?: boolean
  asApply?: boolean
}

export async function renderHelmfile(
  session: Session,
  project: Project,
  { mayFail = false, earlier, ledger = EMPTY_LEDGER, isStored, asApply = false }: RenderOptions = {},
): Promise<HelmfileRender> {
  const { kube, warnOnce } = session
  if (!supports(project.helm, SERVER_DRY_RUN_SINCE))
    warnOnce(
      `Helm ${project.helm.version} renders without \`lookup\`, so the plan of a chart that uses it may be wrong. A right one takes Helm ${SERVER_DRY_RUN_SINCE} or later.`,
    )
  const cluster = Promise.all([
    kube.discover(),
    readHistories(session, project.releases, abandonedRevisions(ledger)),
  ]).then(([discovery, histories]) => ({
    discovery,
    histories: withKnownHistories(histories, earlier?.histories),
  }))
  const rendering = { session, project, cluster, asApply }
  const cache = earlier?.cache ?? new RenderCache(ledger.proofs)
  const [{ discovery, histories }, renders] = await awaitAll([
    cluster,
    renderLive(rendering, { cache, isStored, earlier: earlier?.renders }),
    // Each record is needed sooner or later, and helmfile takes a while to start.
    cluster.then(({ histories }) =>
      pLimit(session.concurrency).map(histories.values(), (it) => it?.current.content()),
    ),
  ])
  await pLimit(session.readConcurrency).map(project.releases, (release) => {
    const { places = '', lookups = [] } = ledger.secretSources[namespacedName(release)] ?? {}
    const render = renders.find((it) => it.release === release)
    const sources = {
      places: mergeSecretPaths([places, render?.secretPaths ?? '']),
      lookups: lookups.filter((it) => !render?.lookups?.includes(it)),
    }
    return addRecordedSecrets(session, sources, [histories.get(release)?.current])
  })
  const failure = renders.find((render) => render.failure)?.failure
  if (failure && !mayFail) throw failure
  const state = await readDesiredState(session, project, renders, { discovery, histories })
  await pLimit(session.readConcurrency).map(releasesIn(state), async (release) => {
    const { action, history, rendersAsDeployed, renderFailure } = release
    if (action === 'upgrade' && history && !rendersAsDeployed && !renderFailure)
      release.outsideRevision = await readOutsideRevision(history, ledger)
  })
  return { state, again: secondRenderer(rendering, renders), renders, histories, cache }
}

function secondRenderer(rendering: LiveRendering, renders: Render[]): RenderAgain {
  const { session, project, cluster } = rendering
  const nextSecond = Math.ceil(Date.now() / 1000) * 1000
  const renderSeconds: RenderAgain = async (units, { isLater }) => {
    const { discovery, histories } = await cluster
    const wanted = releasesIn({ units })
    const firsts = renders.filter(({ release }) => wanted.some(({ declaration }) => declaration === release))
    const missing = firsts.filter(({ second }) => isLater || !second).map(({ release }) => release)
    // Wait for the next second, or a chart's `now` may give the same in both renders.
    if (isLater) await sleep(Math.max(0, nextSecond - Date.now()), session.kube.signal)
    const made = missing.length > 0 ? await renderAgain(rendering, renders, missing, isLater) : []
    const drafts = firsts.map((first) => {
      const { release } = first
      const second = made.find((it) => it.release === release) ?? first.second ?? first
      if (second.failure) throw second.failure
      if (!isLater) first.second = second
      return readReleaseDraft(project, { ...second, release }, histories.get(release))
    })
    const others = releasesFrom(discovery, await Promise.all(drafts))
    return new Map(
      wanted.map((it) => [it, others.find(({ declaration }) => declaration === it.declaration) ?? it]),
    )
  }
  // Calls take turns, so that a later one reuses what an earlier one is still rendering.
  const inTurn = pLimit(1)
  return (units, options) => inTurn(renderSeconds, units, options)
}

/** Reuses the unchanged histories of an earlier plan, whose records are already read and parsed. */
function withKnownHistories(histories: Histories, known: Histories = new Map()): Histories {
  const stateOf = (history: ReleaseHistory | undefined): string | undefined =>
    history?.revisions.map(({ record }) => `${record.uid}@${record.resourceVersion}`).join()
  const byState = new Map([...known.values()].map((history) => [stateOf(history), history]))
  return new Map(
    [...histories].map(([release, history]) => [release, byState.get(stateOf(history)) ?? history]),
  )
}

/** Turns renders into units, in helmfile's order: file by file, with each file's uninstalls first. */
export async function readDesiredState(
  { readConcurrency, secrets }: Session,
  project: Project,
  renders: Render[],
  { discovery, histories }: ClusterState,
): Promise<DesiredState> {
  const files = [...new Set(project.releases.map(({ file }) => file))]
  const leaving = project.releases.filter((release) => !release.installed && histories.get(release))
  const uninstalls = await pLimit(readConcurrency).map(leaving, async (release): Promise<Render> => {
    const { values: stored } = (await histories.get(release)?.current.content()) ?? {}
    const given = { args: [], cwd: folderOfRelease(project.invocation, release), stored }
    return { release, objects: [], secretPaths: await addSecretValues(secrets, release.valueSources, given) }
  })
  const ordered = files.flatMap((file) =>
    [...uninstalls, ...renders].filter(({ release }) => release.file === file),
  )
  const drafts = await pLimit(readConcurrency).map(ordered, (render) =>
    readReleaseDraft(project, render, histories.get(render.release)),
  )
  const units = releasesFrom(discovery, drafts)
  for (const [index, unit] of units.entries())
    unit.needs = units.slice(0, index).filter((it) => isDeployedBefore(it, unit))
  return { discovery, units }
}

/** Whether helmfile finishes the one before it starts the other, at any concurrency. */
function isDeployedBefore({ declaration: earlier }: Release, { declaration: later }: Release): boolean {
  if (!earlier || !later) return false
  return (
    earlier.file !== later.file || (later.installed && (!earlier.installed || isNeededBy(earlier, later)))
  )
}

async function readReleaseDraft(
  project: Project,
  {
    release,
    objects,
    chart,
    ignoredValues,
    droppedValues,
    secretPaths,
    recordSize,
    failure,
    lookups,
    second,
    ...render
  }: Render,
  history: ReleaseHistory | undefined,
): Promise<ReleaseDraft> {
  const { name, namespace, installed, flags } = release
  const record = await (installed ? history?.current : history?.latest)?.content()
  const skipsCrds = project.options.skipCrds || isFlagOn(flags, '--skip-crds')
  const stuck = installed && isStuck(history) ? 'Helm cannot render a release that is stuck' : undefined
  return {
    name,
    namespace,
    action: installed ? (history ? 'upgrade' : 'install') : 'uninstall',
    declaration: release,
    chart,
    previousChart: record?.chart,
    ignoredValues,
    droppedValues,
    secretPaths,
    history,
    objects: installed
      ? objects.filter(({ origin }) => origin !== 'crds' || !skipsCrds)
      : asRendered(record?.hooks() ?? [], 'hook'),
    previous: record?.templates() ?? [],
    previousCrds: record?.crds() ?? [],
    previousHooks: record?.hooks() ?? [],
    settings: settingsFor(project, release, record?.serverSide ?? false),
    recordSize,
    render,
    lookups,
    rendersAsDeployed: history?.latest.status === 'deployed' && record?.renderHash === render.renderHash,
    renderFailure: failure?.message ?? stuck,
  }
}

export function settingsFor(
  { helm, options, releases }: Project,
  release: DeclaredRelease,
  wasServerSide: boolean,
): ReleaseSettings {
  const { flags, hooks, needs, installed } = release
  const before = [...(options.isApply ? ['preapply'] : []), 'presync']
  const events = [...before, ...(installed ? [] : ['preuninstall', 'postuninstall']), 'postsync']
  return {
    serverSide: helm.major >= 4,
    takesOverOwnUpdates: !wasServerSide,
    forcesConflicts: options.forceConflicts || isFlagOn(flags, '--force-conflicts'),
    takesOwnership: isFlagOn(flags, '--take-ownership') && supports(helm, TAKES_OWNERSHIP_SINCE),
    isAtomic: isFlagOn(flags, '--atomic', '--rollback-on-failure'),
    createsNamespace: isFlagOn(flags, '--create-namespace'),
    // helmfile gives an uninstall none of the sync's arguments, so --no-hooks does not apply to it.
    runsHooks: !installed || !isFlagOn(flags, '--no-hooks'),
    waits: isFlagOn(flags, '--wait', '--atomic', '--rollback-on-failure'),
    waitStrategy: /^(legacy|hookOnly)$/.exec(flagValue(flags, '--wait') ?? '')?.[0],
    waitsForJobs: isFlagOn(flags, '--wait-for-jobs') || undefined,
    timeout: flagValue(flags, '--timeout')?.replace(/^\d+$/, '$&s'),
    replaces: isFlagOn(flags, '--force'),
    reinstallsIfForbidden: release.reinstallsIfForbidden,
    deletesOnApiVersionChange: deletesOnApiVersionChange(helm),
    // The uninstall counts as asked for only if no other file installs the same release.
    isUninstallAskedFor: releases.every(
      (it) => namespacedName(it) !== namespacedName(release) || !it.installed,
    ),
    hasPrerequisites: needs.length > 0 || hooks.some(({ event }) => before.includes(event)),
    helmfileHooks: hooks.filter(({ event }) => events.includes(event)),
  }
}
