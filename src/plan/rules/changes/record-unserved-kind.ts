import { releaseId } from '../../../objects/helm-metadata.ts'
import { isCrd } from '../../../objects/kinds.ts'
import { listOf } from '../../../util/text.ts'
import type { ChangeSet } from '../../diff/change-set.ts'
import { type UnservedKind, unservedKinds } from '../../diff/unserved.ts'
import { releasesIn } from '../../sources/helm/release.ts'
import { type ChangeRule, eachRelease, type RuleVerdict } from '../rule.ts'
import { remedyFix } from '../wording.ts'

export const recordUnservedKind: ChangeRule = {
  id: 'record-unserved-kind',
  check: (changeSet, context) => [
    ...syncedReleaseVerdicts(changeSet, context),
    ...skippedReleaseVerdicts(changeSet),
  ],
}

const syncedReleaseVerdicts = eachRelease((release, { unserved }) => {
  const kinds = unserved.get(release) ?? []
  if (kinds.length === 0) return undefined
  const held = kindList(kinds)
  const when = kinds.some(({ isServedNow }) => isServedNow)
    ? 'will not serve once the new CRDs are applied'
    : 'does not serve'
  return {
    severity: 'error',
    message: `Helm's record of it holds ${held}, which the cluster ${when}. Helm cannot ${release.action} a release whose record it cannot read`,
    fix: remedyFix('Have the record rewritten, after a backup.', 'repair-record'),
    offers: [{ do: 'repair-record', why: `Helm's record holds ${held}, which is not served.` }],
  }
})

/**
 * Warns of a skipped release whose kinds this run stops serving. This run does not fail on that, but the release's
 * next one will.
 */
function skippedReleaseVerdicts({ discovery, units, skipped = [], changes }: ChangeSet): RuleVerdict[] {
  if (!changes.some(({ id, action }) => isCrd(id) && action === 'update')) return []
  return releasesIn({ units: skipped }).flatMap((release): RuleVerdict[] => {
    const last = { ...release, objects: [] }
    const kinds = unservedKinds({ discovery, units: [...units, last] }, last).filter((it) => it.isServedNow)
    if (kinds.length === 0) return []
    return [
      {
        severity: 'warning',
        object: releaseId(release),
        message: `It is skipped and renders ${kindList(kinds)}, which the cluster will not serve once the new CRDs are applied`,
        fix: 'Move its chart to a version that stays served, or its next sync will be blocked.',
      },
    ]
  })
}

function kindList(kinds: UnservedKind[]): string {
  return listOf(kinds.map(({ kind, apiVersion }) => `${kind} in ${apiVersion}`))
}
