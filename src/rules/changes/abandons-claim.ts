import type { Manifest, ObjectId } from '../../objects/object.ts'
import { keyOf, nameOf } from '../../objects/object.ts'
import { ordinalsOf } from '../../objects/storage.ts'
import { listAt, textAt, valueAt } from '../../objects/value-at.ts'
import { containersOf, isOneOf, podTemplateOf, SERVERS } from '../../objects/workload.ts'
import type { Outlook, Prospect } from '../../outlook/outlook.ts'
import { outlookOf } from '../../outlook/outlook.ts'
import { CLAIM, refersTo } from '../../outlook/references.ts'
import type { ChangeRule, Verdict } from '../rule.ts'
import { eachChange } from '../rule.ts'
import { acceptFlag } from '../wording.ts'

const ID = 'abandons-claim'

/** A claim that a workload mounts. For a claim template it is that of the first Pod, which stands for all. */
interface Mount {
  claim: ObjectId
  volume: string
  paths: unknown[]
  /** The claim template's spec, if it comes from one. */
  template?: unknown
}

export const abandonsClaim: ChangeRule = {
  id: ID,
  check: eachChange(({ id, before, action }, changeSet): Verdict | undefined => {
    if (!isOneOf(SERVERS, id) || action === 'none' || mountsOf(before).length === 0) return undefined
    const outlook = outlookOf(changeSet)
    const workload = outlook.known(id)
    const successors = workload ? outlook.successorsOf(workload) : []
    const pairs = mountsOf(before)
      .filter((old) => isAbandoned(old, outlook, changeSet.isOffline))
      .flatMap((old) =>
        successors.flatMap((successor) =>
          mountsOf(successor.last)
            .filter((fresh) => startsEmpty(fresh, successor, outlook, changeSet.isOffline))
            .map((fresh) => ({ old, successor, fresh })),
        ),
      )
    const inItsPlace = pairs.find(
      ({ old, fresh }) => old.volume === fresh.volume || old.paths.some((path) => fresh.paths.includes(path)),
    )
    const { old, successor, fresh } = inItsPlace ?? pairs[0] ?? {}
    if (!old || !successor || !fresh) return undefined
    const isRenamed = keyOf(successor.id) !== keyOf(id)
    return {
      severity: inItsPlace ? 'error' : 'warning',
      message: `Nothing will mount its claim ${old.claim.name}, while ${isRenamed ? nameOf(successor.id) : 'it'} starts on ${fresh.claim.name}, which is new and empty`,
      fix: `Have the chart keep the old name${isRenamed ? ', as with fullnameOverride' : ''}, or give it the old claim, or first create ${fresh.claim.name} with the data. If an empty start is meant, pass ${acceptFlag(ID, id)}.`,
      isAcceptable: true,
    }
  }),
}

/** It stays, unused. If it is deleted, that is for deletes-data to say. */
function isAbandoned({ claim }: Mount, outlook: Outlook, isOffline: boolean): boolean {
  const uses = (object: Manifest | undefined): boolean =>
    refersTo(object, claim) || mountsOf(object).some((it) => keyOf(it.claim) === keyOf(claim))
  if (
    outlook.touched.some(({ last }) => uses(last)) ||
    outlook.timeline.turns.some(({ object }) => uses(object))
  )
    return false
  const prospect = outlook.find(claim)
  if (prospect ? !prospect.now || !prospect.last : !isOffline) return false
  return !outlook.referrersOf(claim, SERVERS).prospects.some(({ last }) => uses(last))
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
  if (!workload || !isOneOf(SERVERS, { group: 'apps', kind: workload.kind })) return []
  const { name, namespace = '' } = workload.metadata
  const mounts = containersOf(workload).flatMap((container) => listAt(container, ['volumeMounts']))
  const mount = (volume = '', claim: string): Mount => ({
    claim: { ...CLAIM, namespace, name: claim },
    volume,
    paths: mounts.filter((it) => textAt(it, ['name']) === volume).map((it) => textAt(it, ['mountPath'])),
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
