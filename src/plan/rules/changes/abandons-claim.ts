import { CLAIMS, isKind, LONG_RUNNING_KINDS } from '../../../objects/kinds.ts'
import { describeObject, keyOf, type Manifest, type ObjectId, objectId } from '../../../objects/object.ts'
import { ordinalsOf } from '../../../objects/storage.ts'
import { listAt, textAt, valueAt } from '../../../objects/value-at.ts'
import { containersOf, podTemplateOf } from '../../../objects/workload.ts'
import { acceptFlag } from '../../model/finding.ts'
import { type FutureState, futureStateOf, type ObjectTimeline } from '../future-state/future-state.ts'
import { refersTo } from '../future-state/references.ts'
import { type ChangeRule, eachChange, type RuleVerdict } from '../rule.ts'

const ID = 'abandons-claim'

interface MountPoint {
  volume: string
  paths: unknown[]
  claim?: ObjectId
}

/** A claim that a workload mounts. For a claim template it is that of the first Pod, which stands for all. */
interface Mount extends MountPoint {
  claim: ObjectId
  /** The claim template's spec, if it comes from one. */
  template?: unknown
}

export const abandonsClaim: ChangeRule = {
  id: ID,
  check: eachChange(({ id, before, action }, changeSet): RuleVerdict | undefined => {
    if (!isKind(id, ...LONG_RUNNING_KINDS) || action === 'none' || mountsOf(before).length === 0)
      return undefined
    const future = futureStateOf(changeSet)
    const workload = future.known(id)
    const successors = workload ? future.successorsOf(workload) : []
    const abandoned = mountsOf(before).filter((old) =>
      isAbandoned(old, future, changeSet.preview === 'offline'),
    )
    const pairs = abandoned.flatMap((old) =>
      successors.flatMap((successor) =>
        [
          ...mountsOf(successor.last).filter((fresh) =>
            startsEmpty(fresh, successor, future, changeSet.preview === 'offline'),
          ),
          ...emptyDirsOf(successor.last).filter((fresh) => takesPlaceOf(old, fresh)),
        ].map((fresh) => ({ old, successor, fresh })),
      ),
    )
    const { old, successor, fresh } = pairs.find((it) => takesPlaceOf(it.old, it.fresh)) ?? pairs[0] ?? {}
    if (!old || !successor || !fresh) return undefined
    const isRenamed = keyOf(successor.id) !== keyOf(id)
    const isStillRead = future.touched.some(({ last }) => refersTo(last, old.claim))
    const start = fresh.claim ? `${fresh.claim.name}, which is new and empty` : 'an emptyDir'
    const isCertain = takesPlaceOf(old, fresh) && !isStillRead
    return {
      severity: isCertain ? 'error' : 'warning',
      message: `${isStillRead ? 'Only a CronJob' : 'Nothing'} will mount its claim ${old.claim.name}, while ${isRenamed ? describeObject(successor.id) : 'it'} starts on ${start}`,
      fix: `Have the chart keep the old name${isRenamed ? ', as with fullnameOverride' : ''}, or give it the old claim. If an empty start is meant, or you will move the data, pass ${acceptFlag(ID, id)}.`,
      isAcceptable: true,
    }
  }),
}

function takesPlaceOf(old: MountPoint, fresh: MountPoint): boolean {
  return old.volume === fresh.volume || old.paths.some((path) => fresh.paths.includes(path))
}

/**
 * Whether the claim will remain with no workload mounting it. A claim that is deleted is for `deletes-data` to report.
 */
function isAbandoned({ claim }: Mount, future: FutureState, isOffline: boolean): boolean {
  const uses = (object: Manifest | undefined): boolean =>
    object?.kind !== 'CronJob' &&
    (refersTo(object, claim) || mountsOf(object).some((it) => keyOf(it.claim) === keyOf(claim)))
  if (
    future.touched.some(({ last }) => uses(last)) ||
    future.schedule.writes.some(({ object }) => uses(object))
  )
    return false
  const timeline = future.find(claim)
  if (timeline ? !timeline.now || !timeline.last : !isOffline) return false
  return !future.referrersOf(claim, LONG_RUNNING_KINDS).some(({ last }) => uses(last))
}

function startsEmpty(
  { claim, template }: Mount,
  { now }: ObjectTimeline,
  future: FutureState,
  isOffline: boolean,
): boolean {
  if (mountsOf(now).some((it) => keyOf(it.claim) === keyOf(claim))) return false
  const timeline = future.find(claim)
  const spec = timeline?.last?.spec ?? template
  const hasSource = ['volumeName', 'dataSource', 'dataSourceRef', 'selector'].some((field) =>
    valueAt(spec, [field]),
  )
  return (timeline ? !timeline.now : isOffline) && spec !== undefined && !hasSource
}

function mountsOf(workload: Manifest | undefined): Mount[] {
  if (!workload || !isKind({ group: 'apps', kind: workload.kind }, ...LONG_RUNNING_KINDS)) return []
  const { name, namespace = '' } = workload.metadata
  const mount = (volume: string | undefined, claim: string): Mount => ({
    ...mountPointOf(workload, volume),
    claim: objectId(CLAIMS, namespace, claim),
  })
  const [first = 0] = ordinalsOf(workload)
  return [
    ...listAt(workload, ['spec', 'volumeClaimTemplates']).map((it) => {
      const volume = textAt(it, ['metadata', 'name'])
      return { ...mount(volume, `${volume}-${name}-${first}`), template: valueAt(it, ['spec']) ?? {} }
    }),
    ...listAt(podTemplateOf(workload), ['spec', 'volumes']).flatMap((it) => {
      const claim = textAt(it, ['persistentVolumeClaim', 'claimName'])
      return claim ? mount(textAt(it, ['name']), claim) : []
    }),
  ]
}

function emptyDirsOf(workload: Manifest | undefined): MountPoint[] {
  const volumes = listAt(podTemplateOf(workload), ['spec', 'volumes'])
  return volumes
    .filter((it) => valueAt(it, ['emptyDir']))
    .map((it) => mountPointOf(workload, textAt(it, ['name'])))
}

function mountPointOf(workload: Manifest | undefined, volume = ''): MountPoint {
  const mounts = containersOf(workload).flatMap((container) => listAt(container, ['volumeMounts']))
  return {
    volume,
    paths: mounts.filter((it) => textAt(it, ['name']) === volume).map((it) => textAt(it, ['mountPath'])),
  }
}
