import pLimit from 'p-limit'
import { isOn } from '../helmfile/flags.ts'
import type { History } from '../helmfile/records.ts'
import type { Release } from '../helmfile/state.ts'
import { unlessForbidden } from '../kube/api-error.ts'
import { isNamespaceMissing } from '../kube/namespaces.ts'
import type { Need } from '../kube/permissions.ts'
import { CRDS, NAMESPACES, type Resource } from '../kube/resource.ts'
import { idOf, keyOf, type ObjectId } from '../objects/object.ts'
import type { Session } from '../session/session.ts'
import { namespacesCreatedByHelm, planNamespaces } from './namespaces.ts'
import { type Inspection, kindKeyOf, outlivesItsRelease, type Survey, type SyncObject } from './survey.ts'

/** What the hand-over, the preview and Helm will do to the charts' objects. */
export async function syncNeeds(
  session: Session,
  survey: Survey,
  inspection: Inspection | undefined,
): Promise<Need[]> {
  const applied = survey.objects.filter(({ origin }) => origin !== 'hook')
  // For a user who may not look, what a first install applies counts as new.
  const added = inspection?.objects.filter(({ live }) => !live) ?? applied.filter(({ history }) => !history)
  const hooks = survey.objects.filter(isHookOfThisSync)
  return [
    ...needsOf(['get', 'patch'], applied),
    ...needsOf(['create'], [...added, ...hooks]),
    ...needsOf(['delete'], hooks.filter(isDeletedHook)),
    // Helm passes over an object that it may not read, and Helm 3 one that it may not delete. Both exit 0.
    ...needsOf(['get', 'delete'], await droppedObjects(session, survey)),
    ...(await namespaceNeeds(session, survey)),
  ]
}

interface Target {
  id: ObjectId
  resource: Resource | undefined
}

function needsOf(verbs: string[], targets: Target[]): Need[] {
  return targets.flatMap(({ resource, id }) =>
    resource ? [{ verbs, resource, namespace: id.namespace || undefined }] : [],
  )
}

function isHookOfThisSync({ manifest, release, history }: SyncObject): boolean {
  const action = history ? 'upgrade' : 'install'
  const events = wordsOf(manifest.metadata.annotations?.['helm.sh/hook'] ?? '')
  return (
    !isOn(release.flags, '--no-hooks') && ['pre', 'post'].some((when) => events.includes(`${when}-${action}`))
  )
}

/** By default Helm deletes a hook before it creates it, whether or not it exists. */
function isDeletedHook({ id, manifest }: SyncObject): boolean {
  const policies = wordsOf(
    manifest.metadata.annotations?.['helm.sh/hook-delete-policy'] ?? 'before-hook-creation',
  )
  return kindKeyOf(id) !== kindKeyOf(CRDS) && policies.some((policy) => policy !== 'hook-failed')
}

function wordsOf(list: string): string[] {
  return list.split(',').map((word) => word.trim().toLowerCase())
}

/** The objects that Helm has on record, and will delete since their release no longer renders them. */
async function droppedObjects({ kube, concurrency }: Session, survey: Survey): Promise<Target[]> {
  const limit = pLimit(concurrency)
  const droppedBy = async ([release, history]: [Release, History | undefined]): Promise<Target[]> => {
    const rendered = new Set(survey.objects.filter((it) => it.release === release).map(({ id }) => keyOf(id)))
    const record = history && (await unlessForbidden(history.current()))
    return (record?.templates() ?? [])
      .map(idOf)
      .map((id) => {
        const [resource] = survey.discovery.versionsOf(id)
        const namespace = resource?.namespaced ? id.namespace || release.namespace : ''
        return { resource, id: { ...id, namespace } }
      })
      .filter(({ id }) => !rendered.has(keyOf(id)))
  }
  const isToBeDeleted = async ({ resource, id }: Target): Promise<boolean> => {
    const live = resource && (await kube.getMetadata(resource, id))
    return live !== undefined && !outlivesItsRelease(live)
  }
  const dropped = (await limit.map(survey.histories, droppedBy)).flat()
  const verdicts = await limit.map(dropped, (target) => unlessForbidden(isToBeDeleted(target)))
  // What this user may not read counts as there.
  return dropped.filter((_, index) => verdicts[index] ?? true)
}

/** On a first install Helm 3 creates its namespace, and Helm 4 applies it, even if it exists. */
async function namespaceNeeds(session: Session, survey: Survey): Promise<Need[]> {
  const own = await planNamespaces(session, survey)
  const isApplied = !own && survey.project.helm.major >= 4
  const needs: Need[] = []
  for (const name of own ?? namespacesCreatedByHelm(survey)) {
    if (isApplied) needs.push({ verbs: ['patch'], resource: NAMESPACES, namespace: name, name })
    if (!isApplied || (await isNamespaceMissing(session.kube, name)))
      needs.push({ verbs: ['create'], resource: NAMESPACES })
  }
  return needs
}
