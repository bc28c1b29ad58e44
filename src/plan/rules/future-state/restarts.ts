import type { Manifest } from '../../../objects/object.ts'
import { valueAt } from '../../../objects/value-at.ts'
import { podTemplateOf } from '../../../objects/workload.ts'
import { restartsPods } from '../../diff/rollout.ts'
import type { Change } from '../../model/change.ts'
import { type FinalChanges, futureStateOf, type ObjectTimeline } from './future-state.ts'
import { chartHookScripts, hasWord, helmfileHookCommands } from './hook-scripts.ts'

const RELOADERS = /reloader\.stakater\.com\/|wave\.pusher\.com\//

/** Whether a workload gets new Pods once the sync has written a Secret or a ConfigMap. */
export function isRestartedAfter(
  data: Change,
  { change, now, last }: ObjectTimeline,
  changeSet: FinalChanges,
): boolean {
  const { schedule } = futureStateOf(changeSet)
  const writtenAt = data.desired ? schedule.momentOf(data.desired) : 0
  const isRolled =
    change?.desired && restartsPods(change) && schedule.momentOf(change.desired.unit) > writtenAt
  return !now || !last || Boolean(isRolled) || isRestartedByOthers(last, changeSet)
}

function isRestartedByOthers(workload: Manifest, { units }: FinalChanges): boolean {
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
