import pLimit from 'p-limit'
import type { ReleaseDraft, ReleaseSettings, ReleaseTarget, Target } from '../changes/target.ts'
import { isStuck, targetOf } from '../changes/target.ts'
import { isOn } from '../helmfile/flags.ts'
import type { Project } from '../helmfile/project.ts'
import { loadProject } from '../helmfile/project.ts'
import type { History } from '../helmfile/records.ts'
import { readHistory, recordStorage } from '../helmfile/records.ts'
import { renderAgain, renderLive } from '../helmfile/render/live.ts'
import type { Render } from '../helmfile/render/output.ts'
import { asRendered } from '../helmfile/render/output.ts'
import type { Release } from '../helmfile/state.ts'
import { labelOf } from '../helmfile/state.ts'
import type { Discovery } from '../kube/discovery.ts'
import type { Session } from '../session/session.ts'

/** A helmfile, rendered for this cluster. */
export interface Rendering {
  project: Project
  target: Target
  /** Renders these releases a second time. */
  again: (releases: ReleaseTarget[]) => Promise<ReleaseTarget[]>
}

export type Histories = Map<Release, History | undefined>

export function openProject(session: Session, selectors = session.helmfile.selectors): Promise<Project> {
  return loadProject({ ...session.helmfile, selectors }, session.kube.context, session.env, session.signal())
}

export async function readHistories(
  { kube, env, concurrency }: Session,
  releases: Release[],
): Promise<Histories> {
  const read = async (release: Release): Promise<[Release, History | undefined]> => [
    release,
    await readHistory(kube, recordStorage(env), release),
  ]
  return new Map(await pLimit(concurrency).map(releases, read))
}

/** A release that fails to render is an error, unless it `mayFail`. Then it is left to Helm alone. */
export async function renderTarget(
  session: Session,
  project: Project,
  { mayFail = false } = {},
): Promise<Rendering> {
  const { kube, log } = session
  const histories = await readHistories(session, project.releases)
  const discovery = await kube.discover()
  const cluster = { kube, discovery, log, skips: (release: Release) => isStuck(histories.get(release)) }
  const renders = await renderLive(project, cluster)
  const failure = renders.find((render) => render.failure)?.failure
  if (failure && !mayFail) throw failure
  return {
    project,
    target: await targetFrom(session, project, renders, histories, discovery),
    async again(releases) {
      const labels = releases.map(labelOf)
      const wanted = renders
        .map(({ release }) => release)
        .filter((release) => labels.includes(labelOf(release)))
      const second = await renderAgain(project, cluster, renders, wanted)
      for (const { failure } of second) if (failure) throw failure
      return (await targetFrom(session, { ...project, releases: wanted }, second, histories, discovery))
        .releases
    },
  }
}

/** helmfile takes its files in order, and within one file it uninstalls before it installs. */
export async function targetFrom(
  { concurrency }: Session,
  project: Project,
  renders: Render[],
  histories: Histories,
  discovery: Discovery,
): Promise<Target> {
  const files = [...new Set(project.releases.map(({ file }) => file))]
  const uninstalls = project.releases
    .filter((release) => !release.installed && histories.get(release))
    .map((release): Render => ({ release, objects: [] }))
  const ordered = files.flatMap((file) =>
    [...uninstalls, ...renders].filter(({ release }) => release.file === file),
  )
  const drafts = await pLimit(concurrency).map(ordered, (render) =>
    draftOf(project, render, histories.get(render.release)),
  )
  return targetOf(discovery, drafts)
}

async function draftOf(
  project: Project,
  { release, objects, recordSize, failure }: Render,
  history: History | undefined,
): Promise<ReleaseDraft> {
  const { name, namespace, installed, flags } = release
  const record = await (installed ? history?.current : history?.latest)?.content()
  const skipsCrds = project.options.skipCrds || isOn(flags, '--skip-crds')
  const stuck = installed && isStuck(history) ? 'Helm cannot render a release that is stuck' : undefined
  return {
    name,
    namespace,
    action: installed ? (history ? 'upgrade' : 'install') : 'uninstall',
    history,
    objects: installed
      ? objects.filter(({ origin }) => origin !== 'crds' || !skipsCrds)
      : asRendered(record?.hooks() ?? [], 'hook'),
    previous: record?.templates() ?? [],
    previousCrds: record?.crds() ?? [],
    settings: settingsOf(project, release, record?.serverSide ?? false),
    recordSize,
    unrendered: failure?.message ?? stuck,
  }
}

export function settingsOf(
  { helm, options }: Project,
  release: Release,
  wasServerSide: boolean,
): ReleaseSettings {
  const { flags, hooks, needs, installed } = release
  const events = installed
    ? ['presync', 'postsync']
    : ['presync', 'preuninstall', 'postuninstall', 'postsync']
  return {
    serverSide: helm.major >= 4,
    absorbsOwnUpdates: !wasServerSide,
    forcesConflicts: options.forceConflicts || isOn(flags, '--force-conflicts'),
    takesOwnership: isOn(flags, '--take-ownership'),
    isAtomic: isOn(flags, '--atomic', '--rollback-on-failure'),
    createsNamespace: isOn(flags, '--create-namespace'),
    // An uninstall gets none of the sync's arguments.
    runsHooks: !installed || !isOn(flags, '--no-hooks'),
    waits: isOn(flags, '--wait', '--atomic', '--rollback-on-failure'),
    timeout: flags.findLast(({ name }) => name === '--timeout')?.value?.replace(/^\d+$/, '$&s'),
    replaces: isOn(flags, '--force'),
    reinstallsIfForbidden: release.reinstallsIfForbidden,
    isUninstallAskedFor: !installed,
    hasPrerequisites: needs.length > 0 || hooks.some(({ event }) => event === 'presync'),
    helmfileHooks: hooks.filter(({ event }) => events.includes(event)),
  }
}
