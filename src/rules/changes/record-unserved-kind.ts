import { releaseId } from '../finding.ts'
import type { ChangeRule } from '../rule.ts'
import { eachRelease } from '../rule.ts'
import { listOf, remedyFix } from '../wording.ts'

export const recordUnservedKind: ChangeRule = {
  id: 'record-unserved-kind',
  check: eachRelease((release, { unserved }) => {
    const kinds = unserved.get(release) ?? []
    if (kinds.length === 0) return undefined
    const held = listOf(kinds.map(({ kind, apiVersion }) => `${kind} in ${apiVersion}`))
    const when = kinds.some(({ isServedNow }) => isServedNow)
      ? 'will not serve once the new CRDs are applied'
      : 'does not serve'
    return {
      severity: 'error',
      message: `Helm's record of it holds ${held}, which the cluster ${when}. Helm cannot ${release.action} a release whose record it cannot read`,
      fix: remedyFix('Have the record rewritten, after a backup.', 'repair-record', releaseId(release)),
      offers: [{ do: 'repair-record', why: `Helm's record holds ${held}, which is not served.` }],
    }
  }),
}
