import { ownSyncOptions, SYNC_OPTIONS_ANNOTATION } from '../../../clients/argocd/apply-mode.ts'
import { annotationsFromGit } from '../../../clients/argocd/ownership.ts'
import type { Change } from '../../model/change.ts'
import { isApplicationUnit } from './unit.ts'

const COMPARE_OPTIONS = 'argocd.argoproj.io/compare-options'

/** How to have Argo CD leave an object that it is about to delete. */
export interface Protection {
  option: 'Prune=false' | 'Delete=false'
  /** The annotations to put on the live object, or undefined if self-heal would revert them. */
  annotations: Record<string, string> | undefined
}

export function protectionOf({ before, removal }: Change): Protection | undefined {
  if (
    !before ||
    !isApplicationUnit(removal?.unit) ||
    removal.isKept ||
    !['dropped', 'uninstalled'].includes(removal.cause)
  )
    return undefined
  const option = removal.cause === 'dropped' ? 'Prune=false' : 'Delete=false'
  if (removal.unit.hasSelfHeal && annotationsFromGit(before.metadata))
    return { option, annotations: undefined }
  const { annotations = {} } = before.metadata
  const others = ownSyncOptions(annotations).filter((it) => it.split('=')[0] !== option.split('=')[0])
  return {
    option,
    annotations: {
      [SYNC_OPTIONS_ANNOTATION]: [...others, option].join(','),
      // Without IgnoreExtraneous, the Application would be OutOfSync for as long as the object exists.
      ...(removal.cause === 'dropped' &&
        !annotations[COMPARE_OPTIONS] && { [COMPARE_OPTIONS]: 'IgnoreExtraneous' }),
    },
  }
}

/** Whether the remedy `keep` works for an object that Argo CD deletes. It needs a release, before whose sync it runs. */
export function canBeProtected(change: Change): boolean {
  const unit = change.removal?.unit
  return (
    isApplicationUnit(unit) && unit.release !== undefined && protectionOf(change)?.annotations !== undefined
  )
}
