import { isKeptByUninstall } from '../objects/helm-marks.ts'
import type { Change } from './change.ts'
import { changeBetween } from './change.ts'
import { compare } from './compare.ts'
import { mergeManifests } from './merge.ts'
import { asSent } from './target.ts'

/**
 * Gives each change its final action. Until here a change says what the apply does, and only notes who drops the
 * object, so that a remedy can still keep it.
 */
export function withDeletions(changes: Change[]): Change[] {
  const reinstalled = new Set(changes.filter(causesReinstall).map(({ desired }) => desired?.release))
  return changes.map((change) =>
    withDeletion(reinstalled.has(change.desired?.release) ? asReinstalled(change) : change),
  )
}

/** helmfile looks for these very words in Helm's error. */
export function causesReinstall({ desired, refusal }: Change): boolean {
  return Boolean(
    desired?.release.settings.reinstallsIfForbidden && refusal?.message.includes('Forbidden: updates'),
  )
}

function asReinstalled(change: Change): Change {
  const { desired, before } = change
  if (desired?.origin !== 'template' || !desired.resource || !before) return change
  const { release, resource, manifest } = desired
  return {
    ...change,
    drop: {
      release,
      resource,
      cause: 'reinstalled',
      isKept: isKeptByUninstall(manifest.metadata),
      comesFirst: true,
    },
  }
}

function withDeletion(change: Change): Change {
  const { drop, desired, before } = change
  if (!drop || !before) return change
  if (drop.isKept) return desired ? change : { ...change, action: 'keep' }
  if (!desired || !drop.comesFirst) return { ...change, ...changeBetween(before, undefined) }
  const after = asSent(desired)
  return {
    ...change,
    action: 'recreate',
    after,
    fields: compare(before, mergeManifests(before, change.previous, after)),
    doubt: `it is deleted with its ${drop.cause === 'reinstalled' ? '' : 'old '}release, and created again`,
    isUnjudged: true,
    refusal: drop.cause === 'reinstalled' && causesReinstall(change) ? change.refusal : undefined,
    conflicts: [],
    stranger: undefined,
  }
}
