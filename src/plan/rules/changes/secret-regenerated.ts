import { isSecret } from '../../../objects/kinds.ts'
import { listOf } from '../../../util/text.ts'
import { isVolatile } from '../../diff/volatile.ts'
import { type ChangeRule, eachChange } from '../rule.ts'

export const secretRegenerated: ChangeRule = {
  id: 'secret-regenerated',
  check: eachChange((change) => {
    if (!isSecret(change.id) || change.action !== 'update') return undefined
    const keys = change.fields
      .filter(({ path, before }) => path[0] === 'f:data' && before !== undefined && isVolatile(change, path))
      .flatMap(({ path }) => path[1]?.slice(2) ?? [])
    if (keys.length === 0) return undefined
    return {
      severity: 'warning',
      message: `The chart gives ${listOf(keys)} a new random value at every sync, so whatever relies on the old one may stop working`,
      fix: "Pass the live value to the chart, or use the chart's setting for an existing Secret.",
    }
  }),
}
