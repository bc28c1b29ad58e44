import { isKind, LONG_RUNNING_KINDS } from '../../../objects/kinds.ts'
import { describeObject, keyOf, type Manifest, type ObjectId } from '../../../objects/object.ts'
import { ordinalsOf } from '../../../objects/storage.ts'
import { listAt, textAt, valueAt } from '../../../objects/value-at.ts'
import { containersOf, podTemplateOf } from '../../../objects/workload.ts'
import { type Outlook, outlookOf, type Prospect } from '../future-state/outlook.ts'
import { CLAIM, refersTo } from '../future-state/references.ts'
import { type ChangeRule, eachChange, type Verdict } from '../rule.ts'
import { acceptFlag } from '../wording.ts'

const ID = 'abandons-claim'

interface Place {
  volume: string
  paths: unknown[]
  claim?: ObjectId
}

/** A claim that a workload mounts. For a claim template it is that of the first Pod, which stands for all. */
interface Mount extends Place {
  claim: ObjectId
  /** The claim template's spec, if it comes from one. */
  template?: unknown
}

export const abandonsClaim: ChangeRule = {
  id: ID,
  check: eachChange(({ id, before, action }, changeSet): Verdict | undefined => {
    if (!isKind(id, ...LONG_RUNNING_KINDS) || action === 'none' || mountsOf(before).length === 0)
      return undefined
    const outlook = outlookOf(changeSet)
    const workload = outlook.known(id)
    const successors = workload ? outlook.successorsOf(workload) : []
    const abandoned = mountsOf(before).filter((old) => isAbandoned(old, outlook, changeSet.isOffline))
    const pairs = abandoned.flatMap((old) =>
      successors.flatMap((successor) =>
        [
          ...mountsOf(successor.last).filter((fresh) =>
            startsEmpty(fresh, successor, outlook, changeSet.isOffline),
          ),
          ...scratchOf(successor.last).filter((fresh) => isInPlaceOf(old, fresh)),
        ].map((fresh) => ({ old, successor, fresh })),
      ),
    )
    const { old, successor, fresh } = pairs.find((it) => isInPlaceOf(it.old, it.fresh)) ?? pairs[0] ?? {}
    if (!old || !successor || !fresh) return undefined
    const isRenamed = keyOf(successor.id) !== keyOf(id)
    const isStillRead = outlook.touched.some(({ last }) => refersTo(last, old.claim))
    const start = fresh.claim ? `${fresh.claim.name}, which is new and empty` : 'an emptyDir'
    const isCertain = isInPlaceOf(old, fresh) && !isStillRead
    return {
      severity: isCertain ? 'error' : 'warning',
      message: `${isStillRead ? 'Only a CronJob' : 'Nothing'} will mount its claim ${old.claim.name}, while ${isRenamed ? describeObject(successor.id) : 'it'} starts on ${start}`,
      fix: `Have the chart keep the old name${isRenamed ? ', as with fullnameOverride' : ''}, or give it the old claim. If an empty start is meant, or you will move the data, pass ${acceptFlag(ID, id)}.`,
      isAcceptable: true,
    }
  }),
}

function isInPlaceOf(old: Place, fresh: Place): boolean {
  return old.volume === fresh.volume || old.paths.some((path) => fresh.paths.includes(path))
}

/** It stays, unused. If it is deleted, that is for deletes-data to say. */
function isAbandoned({ claim }: Mount, outlook: Outlook, isOffline: boolean): boolean {
  const uses = (object: Manifest | undefined): boolean =>
    object?.kind !== 'CronJob' &&
    (refersTo(object, claim) || mountsOf(object).some((it) => keyOf(it.claim) === keyOf(claim)))
  if (
    outlook.touched.some(({ last }) => uses(last)) ||
    outlook.timeline.turns.some(({ object }) => uses(object))
  )
    return false
  const prospect = outlook.find(claim)
  if (prospect ? !prospect.now || !prospect.last : !isOffline) return false
  return !outlook.referrersOf(claim, LONG_RUNNING_KINDS).some(({ last }) => uses(last))
}

function startsEmpty(
  { claim, template }: Mount,
  { now }: Prospect,
  outlook: Outlook,
  isOffline: boolean,
): boolean {
  if (mountsOf(now).some((it) => keyOf(it.claim) === keyOf(claim))) return false
  const prospect = outlook.find(claim)
  const spec = prospect?.last?.spec ?? template
  const hasSource = ['volumeName', 'dataSource', 'dataSourceRef', 'selector'].some((field) =>
    valueAt(spec, [field]),
  )
  return (prospect ? !prospect.now : isOffline) && spec !== undefined && !hasSource
}

function mountsOf(workload: Manifest | undefined): Mount[] {
  if (!workload || !isKind({ group: 'apps', kind: workload.kind }, ...LONG_RUNNING_KINDS)) return []
  const { name, namespace = '' } = workload.metadata
  const mount = (volume: string | undefined, claim: string): Mount => ({
    ...placeIn(workload, volume),
    claim: { ...CLAIM, namespace, name: claim },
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

function scratchOf(workload: Manifest | undefined): Place[] {
  const volumes = listAt(podTemplateOf(workload), ['spec', 'volumes'])
  return volumes
    .filter((it) => valueAt(it, ['emptyDir']))
    .map((it) => placeIn(workload, textAt(it, ['name'])))
}

function placeIn(workload: Manifest | undefined, volume = ''): Place {
  const mounts = containersOf(workload).flatMap((container) => listAt(container, ['volumeMounts']))
  return {
    volume,
    paths: mounts.filter((it) => textAt(it, ['name']) === volume).map((it) => textAt(it, ['mountPath'])),
  }
}
