import { formatCount } from '../../../util/text.ts'
import type { Unfollowed } from '../../diff/change-set.ts'
import type { ChangeRule } from '../rule.ts'

export const notFollowed: ChangeRule = {
  id: 'not-followed',
  needsCluster: true,
  check: ({ unfollowed }) =>
    unfollowed.map(({ id, reason, fix, impact }) => ({
      severity: 'warning',
      object: id,
      message: `shipstep cannot see what Argo CD will do: ${reason}${impact ? `. ${describeImpact(impact)}` : ''}`,
      fix,
    })),
}

function describeImpact({ prunes, claims }: NonNullable<Unfollowed['impact']>): string {
  const held =
    claims === undefined
      ? 'may hold volume claims'
      : `holds ${formatCount(claims)} volume claim${claims === 1 ? '' : 's'}`
  return `It ${prunes ? 'prunes' : 'does not prune'} by itself, and ${held}`
}
