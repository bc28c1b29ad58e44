import { CRON_JOBS, isBuiltIn, isKind } from '../../../objects/kinds.ts'
import { describeObject, idOf, type Manifest } from '../../../objects/object.ts'
import { valueAt } from '../../../objects/value-at.ts'
import { hasPods, keepsPodsRunning, podTemplateOf } from '../../../objects/workload.ts'
import type { ChangeSet } from '../../diff/change-set.ts'
import { previousHook } from '../../model/unit.ts'
import { futureStateOf } from '../future-state/future-state.ts'
import type { Write } from '../future-state/schedule.ts'
import type { RuleVerdict } from '../rule.ts'
import { alters } from './affected.ts'
import { type Mount, mountsOf, takesPlaceOf } from './mounts.ts'
import { type Loss, type Relation, relationRule } from './relation.ts'

/** A workload mounts a claim. */
const mountsClaim: Relation<Mount> = {
  subjectsOf: (changed) =>
    (keepsPodsRunning(changed.now) || isKind(changed.id, CRON_JOBS)) && alters(changed, mountsOf)
      ? [changed]
      : [],
  linksOf: (workload) => mountsOf(workload).filter(({ claim }) => claim),
}

export const abandonsClaim = relationRule('abandons-claim', mountsClaim, (loss, changeSet) =>
  loss.lost.flatMap(({ was }) => (isAbandoned(was, changeSet) && verdictOn(was, loss, changeSet)) || []),
)

function verdictOn(
  old: Mount,
  { subject, heirs }: Loss<Mount>,
  changeSet: ChangeSet,
): RuleVerdict | undefined {
  const had = mountsOf(subject.now).map(({ key }) => key)
  const candidates = heirs.flatMap((heir) =>
    mountsOf(heir.last)
      .filter((it) => (it.claim ? !had.includes(it.key) : takesPlaceOf(old, it)))
      .map((fresh) => ({ heir, fresh })),
  )
  const { heir = heirs[0] ?? subject, fresh } =
    candidates.find((it) => takesPlaceOf(old, it.fresh)) ?? candidates[0] ?? {}
  if (fresh && !startsEmpty(fresh, changeSet)) return undefined

  const isStillRead = futureStateOf(changeSet)
    .touchedOf([CRON_JOBS])
    .some(({ last }) => mounts(last, old))
  const start = fresh?.claim ? `${fresh.claim.name}, which is new and empty` : fresh?.scratch
  const outcome = start ? `starts on ${start}` : `has no volume at ${old.paths[0]}`
  // Where no volume takes the claim's place, a successor may be another program, and a CronJob may have had its use.
  const isCertain = fresh
    ? takesPlaceOf(old, fresh)
    : heir.id.name === subject.id.name && keepsPodsRunning(heir.last)
  return {
    severity: isCertain && !isStillRead ? 'error' : 'warning',
    message: `${isStillRead ? 'Only a CronJob' : 'No workload'} will mount its claim ${old.claim?.name}, while ${heir === subject ? 'it' : describeObject(heir.id)} ${outcome}`,
    fix: fresh?.claim
      ? `Have the chart keep the old name${heir === subject ? '' : ', as with fullnameOverride'}, or give it the old claim.`
      : 'Mount the claim again. The chart may now take its persistence from other values.',
    acceptIf: 'an empty start is meant, or you will move the data',
  }
}

/**
 * Whether the claim will remain with no workload mounting it. A claim that is deleted is for `deletes-data` to report.
 */
function isAbandoned(mount: Mount, changeSet: ChangeSet): boolean {
  const future = futureStateOf(changeSet)
  const { claim } = mount
  // A new Job or hook may move the data. One that has mounted the claim all along, such as a backup, does not.
  const takesOver = ({ id, object, unit, change }: Write): boolean =>
    !isKind(id, CRON_JOBS) &&
    mounts(object, mount) &&
    !mounts(change ? change.before : previousHook(unit, id), mount)
  if (!claim || future.schedule.writes.some(takesOver)) return false
  if (future.touched.some(({ id, last }) => !isBuiltIn(id.group) && mounts(last, mount))) return false
  const timeline = future.find(claim)
  if (timeline ? !timeline.now || !timeline.last : changeSet.preview !== 'offline') return false
  return !future
    .referrersOf(claim, future.workloadKinds())
    .some(({ last }) => hasPods(last) && mounts(last, mount))
}

/** Whether an object mounts the same claim. For a custom resource, it is enough that it names the claim as one. */
function mounts(object: Manifest | undefined, { key, claim }: Mount): boolean {
  if (!object || podTemplateOf(object) || isBuiltIn(idOf(object).group))
    return mountsOf(object).some((it) => it.key === key)
  const spec = JSON.stringify(object.spec ?? {}).toLowerCase()
  const isNamed = ['claim', 'claimname', 'pvc', 'pvcname'].some((field) =>
    spec.includes(`${field}":"${claim?.name}"`),
  )
  return isNamed && object.metadata.namespace === claim?.namespace
}

function startsEmpty({ claim, template, scratch }: Mount, changeSet: ChangeSet): boolean {
  if (!claim) return scratch !== undefined
  const timeline = futureStateOf(changeSet).find(claim)
  const spec = timeline?.last?.spec ?? template
  const hasSource = ['volumeName', 'dataSource', 'dataSourceRef', 'selector'].some((field) =>
    valueAt(spec, [field]),
  )
  return (timeline ? !timeline.now : changeSet.preview === 'offline') && spec !== undefined && !hasSource
}
