import { ownSyncOptions, SYNC_OPTIONS_ANNOTATION } from '../../../clients/argocd/apply-mode.ts'
import { annotationsFromGit } from '../../../clients/argocd/ownership.ts'
import type { Change } from '../../diff/change.ts'
import { isFollowed } from './followed.ts'

const COMPARE_OPTIONS = 'argocd.argoproj.io/compare-options'

/** How to have Argo CD leave an object that it is about to delete. */
export interface Protection {
  option: 'Prune=false' | 'Delete=false'
  /** For the live object. Undefined if self-heal would put the manifest's own sync options back. */
  annotations: Record<string, string> | undefined
}

export function protectionOf({ before, drop }: Change): Protection | undefined {
  if (!before || !isFollowed(drop?.unit) || drop.isKept || !['dropped', 'uninstalled'].includes(drop.cause))
    return undefined
  const option = drop.cause === 'dropped' ? 'Prune=false' : 'Delete=false'
  if (drop.unit.healsItself && annotationsFromGit(before.metadata)) return { option, annotations: undefined }
  const { annotations = {} } = before.metadata
  const others = ownSyncOptions(annotations).filter((it) => it.split('=')[0] !== option.split('=')[0])
  return {
    option,
    annotations: {
      [SYNC_OPTIONS_ANNOTATION]: [...others, option].join(','),
      // Otherwise its Application is OutOfSync for as long as the object is there.
      ...(drop.cause === 'dropped' &&
        !annotations[COMPARE_OPTIONS] && { [COMPARE_OPTIONS]: 'IgnoreExtraneous' }),
    },
  }
}

/** Whether the remedy `keep` works for it. It takes a release, before whose sync it is carried out. */
export function canBeProtected(change: Change): boolean {
  const unit = change.drop?.unit
  return isFollowed(unit) && unit.release !== undefined && protectionOf(change)?.annotations !== undefined
}
