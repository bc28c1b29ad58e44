import pLimit from 'p-limit'
import { isOn } from '../helmfile/flags.ts'
import { loadProject, type Project } from '../helmfile/project.ts'
import { type History, readHistory, recordStorage } from '../helmfile/records.ts'
import { type Rendered, render } from '../helmfile/render.ts'
import type { Release } from '../helmfile/state.ts'
import type { Discovery } from '../kube/discovery.ts'
import { CRDS, type Resource } from '../kube/resource.ts'
import { idOf, isRecord, type LiveMetadata, type Manifest, type ObjectId } from '../objects/object.ts'
import type { Blocker } from '../rules/finding.ts'
import { settingBlockers } from '../rules/project/helm-settings.ts'
import type { Session } from '../session/session.ts'

/** An object that the sync will apply. Its manifest has the namespace that it will land in. */
export interface SyncObject extends Rendered {
  id: ObjectId
  /** Its kind in any version that is served. Undefined if its CRD has yet to arrive. */
  resource: Resource | undefined
  history: History | undefined
  /** Applied server-side as `helm`, by Helm 4 or, for `crds/`, by shipstep. */
  serverSide: boolean
}

export interface InspectedObject extends SyncObject {
  live: LiveMetadata | undefined
  /** The sync deletes it with another release before it creates it again, so it counts as absent. */
  isReplaced: boolean
}

/** What a sync would do to this cluster now. */
export interface Survey {
  project: Project
  discovery: Discovery
  /** A release without one is not installed. */
  histories: Map<Release, History | undefined>
  objects: SyncObject[]
}

export interface Inspection extends Survey {
  objects: InspectedObject[]
}

export function openProject(session: Session, selectors = session.helmfile.selectors): Promise<Project> {
  return loadProject({ ...session.helmfile, selectors }, session.kube.context, session.env, session.signal())
}

export function otherClusters({ kube }: Session, { releases, helm }: Project): Blocker[] {
  const blockers = settingBlockers(releases, { helmMajor: helm.major, context: kube.context.name })
  return blockers.filter(({ rule }) => rule === 'other-cluster')
}

export async function readHistories(
  { kube, env, concurrency }: Session,
  { releases }: Project,
): Promise<Survey['histories']> {
  const read = async (release: Release): Promise<[Release, History | undefined]> => [
    release,
    await readHistory(kube, recordStorage(env), release),
  ]
  return new Map(await pLimit(concurrency).map(releases, read))
}

export async function survey(
  session: Session,
  project: Project,
  known?: Survey['histories'],
): Promise<Survey> {
  const histories = known ?? (await readHistories(session, project))
  const discovery = await session.kube.discover()
  const cluster = {
    version: session.serverVersion,
    capabilities: discovery.capabilities(),
    isUpgrade: (release: Release) => histories.get(release) !== undefined,
  }
  session.log.progress('Rendering the helmfile')
  const rendered = (await render(project, cluster, session.signal())).filter(
    ({ origin, release }) =>
      origin !== 'crds' || !(project.options.skipCrds || isOn(release.flags, '--skip-crds')),
  )
  const clusterScoped = rendered.flatMap(({ manifest }) => {
    const definition = definitionIn(manifest)
    return definition?.scope === 'Cluster' ? [definition.kindKey] : []
  })

  const objects = rendered.map((object): SyncObject => {
    const [resource] = discovery.versionsOf(idOf(object.manifest))
    const isNamespaced = resource?.namespaced ?? !clusterScoped.includes(kindKeyOf(idOf(object.manifest)))
    const { namespace, ...rest } = object.manifest.metadata
    const metadata = isNamespaced ? { ...rest, namespace: namespace || object.release.namespace } : rest
    const manifest = { ...object.manifest, metadata }
    const serverSide = object.origin === 'crds' || (object.origin === 'template' && project.helm.major >= 4)
    return {
      ...object,
      manifest,
      id: idOf(manifest),
      resource,
      history: histories.get(object.release),
      serverSide,
    }
  })
  return { project, discovery, histories, objects }
}

/** Adds what is in the cluster now. Hooks are left out: Helm creates them afresh. */
export async function inspect({ kube, concurrency }: Session, surveyed: Survey): Promise<Inspection> {
  const objects = await pLimit(concurrency).map(
    surveyed.objects.filter(({ origin }) => origin !== 'hook'),
    async (object) => {
      const live = object.resource && (await kube.getMetadata(object.resource, object.id))
      const isReplaced = live !== undefined && isUninstalledFirst(surveyed.project, object.release, live)
      return { ...object, live: isReplaced ? undefined : live, isReplaced }
    },
  )
  return { ...surveyed, objects }
}

/** helmfile takes its files in order, and within one file it uninstalls before it installs. */
function isUninstalledFirst({ releases }: Project, heir: Release, live: LiveMetadata): boolean {
  const { annotations = {} } = live
  const earlier = releases.slice(0, releases.findLastIndex(({ file }) => file === heir.file) + 1)
  const owner = earlier.find(
    ({ name, namespace }) =>
      name === annotations['meta.helm.sh/release-name'] &&
      namespace === annotations['meta.helm.sh/release-namespace'],
  )
  return owner?.installed === false && !outlivesItsRelease(live)
}

export function outlivesItsRelease({ annotations }: LiveMetadata): boolean {
  return annotations?.['helm.sh/resource-policy'] === 'keep'
}

export function kindKeyOf({ group, kind }: Pick<ObjectId, 'group' | 'kind'>): string {
  return `${group}/${kind}`
}

/** The kind that a manifest defines, if it is a CRD. */
export function definitionIn(manifest: Manifest): { kindKey: string; scope: unknown } | undefined {
  const { spec } = manifest
  if (kindKeyOf(idOf(manifest)) !== kindKeyOf(CRDS) || !isRecord(spec) || !isRecord(spec.names))
    return undefined
  return { kindKey: `${spec.group}/${spec.names.kind}`, scope: spec.scope }
}
