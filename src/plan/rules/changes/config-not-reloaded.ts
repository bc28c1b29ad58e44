import { isSecretOrConfigMap, LONG_RUNNING_KINDS } from '../../../objects/kinds.ts'
import { describeObject, keyOf } from '../../../objects/object.ts'
import { hasPods } from '../../../objects/workload.ts'
import { listOf } from '../../../util/text.ts'
import { isVolatile } from '../../diff/volatile.ts'
import type { Change } from '../../model/change.ts'
import { futureStateOf } from '../future-state/future-state.ts'
import { provides, referencesOf } from '../future-state/references.ts'
import { isRestartedAfter } from '../future-state/restarts.ts'
import { type ChangeRule, eachChange } from '../rule.ts'
import { kubectlCommand } from '../wording.ts'

export const configNotReloaded: ChangeRule = {
  id: 'config-not-reloaded',
  check: eachChange((change, changeSet, context) => {
    const { id, before, after } = change
    const keys = isSecretOrConfigMap(id) && before && after ? changedKeys(change) : []
    if (keys.length === 0) return []
    const workloads = futureStateOf(changeSet).referrersOf(id, LONG_RUNNING_KINDS)
    return workloads.flatMap((workload) => {
      const { last } = workload
      if (!hasPods(last) || isRestartedAfter(change, workload, changeSet)) return []
      const stale = referencesOf(last)
        .filter((it) => it.isReadAtStart && keyOf(it.target) === keyOf(id))
        // The removal of a required key is for `broken-reference` to report.
        .filter((it) => it.need === 'optional' || provides(after, it))
        .flatMap(({ part }) => keys.filter((key) => part === undefined || key === part))
      if (stale.length === 0) return []
      return {
        severity: 'warning' as const,
        message: `${describeObject(workload.id)} reads ${listOf([...new Set(stale)], 3)} only as it starts, and nothing restarts it after this change`,
        fix: `Put a checksum of the data in its Pod template, or restart it after the sync:\n${kubectlCommand(context, ['rollout', 'restart'], workload.id)}`,
      }
    })
  }),
}

/** Lists the changed data keys, except for random ones, which `secret-regenerated` reports. */
function changedKeys(change: Change): string[] {
  return change.fields
    .filter(({ path }) => ['f:data', 'f:binaryData'].includes(path[0] ?? '') && !isVolatile(change, path))
    .flatMap(({ path }) => path[1]?.slice(2) ?? [])
}
