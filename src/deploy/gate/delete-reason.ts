import type { RevisionContent } from '../../clients/helm/records.ts'
import { idOf, kindKeyOf, type Manifest, type ObjectId } from '../../objects/object.ts'
import type { Removal } from '../../plan/model/change.ts'
import type { Release } from '../../plan/sources/helm/release.ts'
import { hookEventsOf } from '../../plan/sources/helm/render/output.ts'

/**
 * Helm's newest revision of a release. Helm stores it before it touches any object, so its status shows what Helm is
 * doing.
 */
export interface CurrentRevision extends Pick<RevisionContent, 'templates' | 'hooks'> {
  status: string
}

/** Why Helm asks for a deletion. */
export interface DeleteReason {
  cause: Removal['cause']
  hook?: Manifest
  /** Helm goes on to wait until the object has gone. */
  isAwaited: boolean
}

export function deleteReason(
  id: ObjectId,
  verb: string,
  release: Release,
  progress: CurrentRevision | undefined,
): DeleteReason {
  const isIt = (manifest: Manifest): boolean =>
    manifest.metadata.name === id.name &&
    kindKeyOf(idOf(manifest)) === kindKeyOf(id) &&
    (!id.namespace || (manifest.metadata.namespace ?? release.namespace) === id.namespace)
  const { status = '' } = progress ?? {}
  const pending = /^pending-(.*)/.exec(status)?.[1]
  const events = [`pre-${pending ?? 'delete'}`, `post-${pending ?? 'delete'}`]
  const hook = progress
    ?.hooks()
    .find((it) => isIt(it) && hookEventsOf(it).some((event) => events.includes(event)))
  if (hook) return { cause: 'hook', hook, isAwaited: false }

  if (verb === 'delete' || verb === 'uninstall') {
    const isReinstall = release.action !== 'uninstall' && release.settings.reinstallsIfForbidden
    return { cause: isReinstall ? 'reinstalled' : 'uninstalled', isAwaited: true }
  }
  if (pending && progress?.templates().some(isIt)) return { cause: 'still-rendered', isAwaited: false }
  const hasFailed = verb === 'upgrade' && ['pending-rollback', 'failed', 'uninstalling'].includes(status)
  return { cause: hasFailed ? 'rolled-back' : 'dropped', isAwaited: status === 'uninstalling' }
}
