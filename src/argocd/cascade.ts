import { isCrd } from '../objects/crd.ts'
import { isKeptByUpgrade } from '../objects/helm-marks.ts'
import type { LiveObject, Metadata, ObjectId } from '../objects/object.ts'
import { idOf, kindKeyOf } from '../objects/object.ts'
import type { Application } from './application.ts'
import { APPLICATIONS } from './application.ts'
import { ownSyncOptions } from './apply-mode.ts'

const FINALIZER = /^resources-finalizer\.argocd\.argoproj\.io(\/|$)/

/** Undefined unless it is an Application whose finalizer has Argo CD delete what it has deployed. */
export function asCascading(object: LiveObject): Application | undefined {
  const cascades =
    kindKeyOf(idOf(object)) === kindKeyOf(APPLICATIONS) &&
    object.metadata.finalizers?.some((it) => FINALIZER.test(it))
  return cascades ? (object as unknown as Application) : undefined
}

/** What Argo CD may delete along with the Application. That is never a CRD. */
export function deployedBy({ status }: Application): ObjectId[] {
  return (status?.resources ?? [])
    .filter(({ hook }) => !hook)
    .map(({ group = '', kind, namespace = '', name }) => ({ group, kind, namespace, name }))
    .filter((id) => !isCrd(id))
}

/** `Prune=false` is not among these: it counts only in a sync. */
export function outlivesItsApplication(metadata: Metadata): boolean {
  return isKeptByUpgrade(metadata) || ownSyncOptions(metadata.annotations).includes('Delete=false')
}
