import { isSecretOrConfigMap, LONG_RUNNING_KINDS } from '../../../objects/kinds.ts'
import { describeObject, keyOf, type Manifest } from '../../../objects/object.ts'
import { valueAt } from '../../../objects/value-at.ts'
import { podTemplateOf, replicasOf } from '../../../objects/workload.ts'
import { listOf } from '../../../util/text.ts'
import type { ChangeSet } from '../../diff/change-set.ts'
import { restartsPods } from '../../diff/rollout.ts'
import { isVolatile } from '../../diff/volatile.ts'
import type { Change } from '../../model/change.ts'
import { futureStateOf, type ObjectTimeline } from '../future-state/future-state.ts'
import { chartHookScripts, hasWord, helmfileHookCommands } from '../future-state/hook-scripts.ts'
import { provides, referencesOf } from '../future-state/references.ts'
import { type ChangeRule, eachChange } from '../rule.ts'
import { kubectlCommand } from '../wording.ts'

const RELOADERS = /reloader\.stakater\.com\/|wave\.pusher\.com\//

export const configNotReloaded: ChangeRule = {
  id: 'config-not-reloaded',
  check: eachChange((change, changeSet, context) => {
    const { id, before, after, desired } = change
    const keys = isSecretOrConfigMap(id) && before && after ? changedKeys(change) : []
    if (keys.length === 0) return []
    const future = futureStateOf(changeSet)
    const writtenAt = desired ? future.schedule.momentOf(desired) : 0
    const getsNewData = ({ change: own, now }: ObjectTimeline): boolean =>
      !now ||
      Boolean(own?.desired && restartsPods(own) && future.schedule.momentOf(own.desired.unit) > writtenAt)
    return future.referrersOf(id, LONG_RUNNING_KINDS).flatMap((workload) => {
      const { last } = workload
      if (!last || replicasOf(last) === 0 || getsNewData(workload) || isRestartedByOthers(last, changeSet))
        return []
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

function isRestartedByOthers(workload: Manifest, { units }: ChangeSet): boolean {
  const annotations = [workload, podTemplateOf(workload)].flatMap((it) =>
    Object.keys(valueAt(it, ['metadata', 'annotations']) ?? {}),
  )
  return (
    annotations.some((key) => RELOADERS.test(key)) ||
    [...chartHookScripts(units), ...helmfileHookCommands(units)].some(
      (it) => hasWord(it, 'restart') && hasWord(it, workload.metadata.name),
    )
  )
}
