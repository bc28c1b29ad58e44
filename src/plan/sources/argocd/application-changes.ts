import {
  APPLICATIONS,
  type Application,
  hasAutoPrune,
  isApplication,
  isApplicationOrSet,
  listedResources,
} from '../../../clients/argocd/application.ts'
import { asCascadingApplication } from '../../../clients/argocd/cascade.ts'
import { unlessForbidden } from '../../../clients/kube/api-error.ts'
import type { KubeClient } from '../../../clients/kube/client.ts'
import { listAll } from '../../../clients/kube/pages.ts'
import { fieldPath, isWithin } from '../../../objects/fields/field-path.ts'
import { CLAIMS, isKind } from '../../../objects/kinds.ts'
import { keyOf, type ObjectId } from '../../../objects/object.ts'
import { valueAt } from '../../../objects/value-at.ts'
import type { Unfollowed } from '../../diff/change-set.ts'
import { asCreation, type Change, changeBetween, isDeleted, unitOf } from '../../model/change.ts'
import type { Unit } from '../../model/unit.ts'
import { applicationOf } from './unit.ts'

/** An Application or an ApplicationSet that a plan creates, changes or deletes. */
export interface ApplicationChange extends Pick<Change, 'id' | 'onlyIf' | 'file'> {
  live: Application | undefined
  /** The next spec, or undefined if the Application is deleted together with its objects. */
  next: Application | undefined
  /** The release whose sync changes this Application, directly or through other Applications. */
  release: Unit | undefined
  /** The object at the start of the cascade of deletions that reaches this Application. */
  firstDeleted: ObjectId
}

/**
 * Picks the Applications to follow from changes that have their final actions. `evenIfUnchanged` includes all, since a
 * branch may have moved.
 */
export function applicationChanges(
  changes: Change[],
  units: Unit[],
  { evenIfUnchanged = false },
): ApplicationChange[] {
  // A chart that also brings Argo CD's CRDs often has its Applications as hooks.
  const hooks = units
    .flatMap((unit) => unit.hooks)
    .filter(({ id, isDeletedAfter }) => isApplicationOrSet(id) && !isDeletedAfter)
  const ofHooks = [...new Map(hooks.map((hook) => [keyOf(hook.id), hook])).values()].flatMap((hook) => {
    const known = changes.find(({ id }) => keyOf(id) === keyOf(hook.id))
    return known && cascades(known)
      ? []
      : { ...asCreation(hook), ...changeBetween(known?.before, hook.manifest) }
  })
  return [...changes.filter(({ id }) => isApplicationOrSet(id)), ...ofHooks].flatMap((change) => {
    const { id, action, before, after, fields, desired, file, onlyIf, causedBy } = change
    const hasNewSpec = fields.some(({ path }) => isWithin(path, fieldPath('spec')))
    const isApplied =
      Boolean(desired ?? file) && action !== 'delete' && (hasNewSpec || !before || evenIfUnchanged)
    if (!isApplied && !cascades(change)) return []
    const [live, next] = [before, cascades(change) ? undefined : after] as unknown as (
      | Application
      | undefined
    )[]
    const release = (applicationOf(change) ?? { release: unitOf(change) }).release
    return { id, live, next, release, onlyIf, file, firstDeleted: causedBy ?? id }
  })
}

function cascades(change: Change): boolean {
  const { id, before } = change
  return (
    isDeleted(change) &&
    before !== undefined &&
    (!isApplication(id) || asCascadingApplication(before) !== undefined)
  )
}

/**
 * Reads what an Application that is not followed could delete. For an ApplicationSet, the claims of its Applications
 * are counted.
 */
export async function readUnfollowedImpact(
  argoCdKube: KubeClient,
  { id, live, next }: ApplicationChange,
): Promise<Unfollowed['impact']> {
  const spec = isApplication(id) ? next?.spec : valueAt(next, ['spec', 'template', 'spec'])
  const isItsOwn = ({ metadata }: Application): boolean =>
    metadata.ownerReferences?.some(({ uid }) => uid === live?.metadata.uid) ?? false
  const holders =
    live && !isApplication(id)
      ? (
          await unlessForbidden(listAll<Application>(argoCdKube, APPLICATIONS, { namespace: id.namespace }))
        )?.filter(isItsOwn)
      : [live ?? []].flat()
  return {
    prunes: !next || hasAutoPrune({ spec: spec ?? {} } as Application),
    claims: holders?.flatMap(listedResources).filter((it) => isKind(it, CLAIMS)).length,
  }
}
