import { isBuiltIn, isService, PODS, SERVICES } from '../../../objects/kinds.ts'
import { formatSelector, type LabelSelector, type Labels, selects } from '../../../objects/labels.ts'
import { describeObject, idOf, keyOf, type Manifest } from '../../../objects/object.ts'
import { podSelectorOf } from '../../../objects/service.ts'
import { valueAt } from '../../../objects/value-at.ts'
import { hasPods, podLabelsOf } from '../../../objects/workload.ts'
import { unitOf } from '../../model/change.ts'
import { type FutureState, futureStateOf, type ObjectTimeline } from '../future-state/future-state.ts'
import { START } from '../future-state/schedule.ts'
import { Snapshot } from '../future-state/snapshot.ts'
import { nextStatesOf, successorsOf } from '../future-state/successors.ts'
import type { RuleVerdict } from '../rule.ts'
import { alters } from './affected.ts'
import { type Link, type Loss, type Relation, relationRule } from './relation.ts'

interface Selected extends Link {
  /** A workload, or a Pod that belongs to none. */
  of: Manifest
  /** The labels that its Pods have got as they ran. */
  acquired: Labels
}

/** A Service selects Pods. */
const selectsPods: Relation<Selected> = {
  subjectsOf(changed, future) {
    const { id, now, last } = changed
    if (isService(id)) return now && last && alters(changed, podSelectorOf) ? [changed] : []
    if (!hasPods(now) || !alters(changed, podLabelsOf)) return []
    const matches = (service: Manifest): boolean =>
      maySelect(podSelectorOf(service), podLabelsOf(now)) &&
      Object.entries(podSelectorOf(service) ?? {}).some(
        ([key, value]) => podLabelsOf(now)?.[key] === value && podLabelsOf(last)?.[key] !== value,
      )
    return future.search([SERVICES], { namespace: id.namespace, topic: keyOf(id), matches }).timelines
  },
  heirsOf: (service) => (podSelectorOf(service.last) ? [service] : []),
  linksOf(service, cluster) {
    const [matchLabels, namespace = ''] = [podSelectorOf(service), service.metadata.namespace]
    if (!matchLabels) return []
    const topic = JSON.stringify(matchLabels)
    const workloads = cluster.workloads({
      namespace,
      topic,
      matches: (it) => maySelect(matchLabels, podLabelsOf(it)),
    })
    const selected = workloads.filter((it) => selects({ matchLabels }, podLabelsOf(it)))
    if (selected.length > 0) return selected.map((of) => ({ key: 'pods', of, acquired: {} }))
    const lacking = Object.entries(matchLabels).filter(
      ([key]) => !workloads.some((it) => podLabelsOf(it)?.[key]),
    )
    return livePods(
      namespace,
      lacking.length > 0 ? Object.fromEntries(lacking) : matchLabels,
      cluster,
    ).filter(({ of, acquired }) => selects({ matchLabels }, { ...acquired, ...podLabelsOf(of) }))
  },
}

export const serviceLosesPods = relationRule('service-loses-pods', selectsPods, (loss, changeSet) => {
  const future = futureStateOf(changeSet)
  const fates = loss.lost.map(({ was }) => ({ was, heirs: nextStatesOf(was.of, future) }))
  const staying = fates.find(({ was, heirs }) => heirs.some((it) => hasPods(it) || it === was.of))
  if (staying) return unmatchedVerdict(loss, staying.was, staying.heirs, future)
  const gone = fates.find(({ heirs }) => heirs.length === 0)
  const deletion = gone && future.known(idOf(gone.was.of))
  const unit = loss.subject.change?.desired?.unit
  return unit && deletion?.change && unitOf(deletion.change) === unit
    ? orphanedVerdict(loss.subject, deletion, future)
    : undefined
})

function unmatchedVerdict(
  { subject, isWhole }: Loss<Selected>,
  { of, acquired }: Selected,
  heirs: Manifest[],
  future: FutureState,
): RuleVerdict {
  const unmet = Object.entries(podSelectorOf(subject.last) ?? {}).filter(
    ([key, value]) => !heirs.some((it) => (podLabelsOf(it)?.[key] ?? acquired[key]) === value),
  )
  const isOperators = of.kind === PODS.kind || valueAt(of, ['metadata', 'ownerReferences']) !== undefined
  const awaitsOperator = future.created.some(
    ({ id }) => !isBuiltIn(id.group) && unmet.some(([, value]) => value === id.name),
  )
  const isCertain = isWhole && !isOperators && !awaitsOperator && !unmet.every(([key]) => key in acquired)
  const labels = unmet.map(([key, value]) => `${key}=${value}`).join(', ')
  return {
    severity: isCertain ? 'error' : 'warning',
    message: `${describeObject(subject.id)} selects the Pods of ${describeObject(idOf(of))} now, and will select none${labels && `, since they will lack ${labels}`}`,
    fix: "Make the Service's selector and the Pods' labels agree.",
    acceptIf: 'something else will label them',
  }
}

/** Reports a Service that its chart keeps while it drops the workload, unless an operator may bring other Pods. */
function orphanedVerdict(
  service: ObjectTimeline,
  workload: ObjectTimeline,
  future: FutureState,
): RuleVerdict | undefined {
  if (future.created.some(({ id }) => !isBuiltIn(id.group) && id.namespace === service.id.namespace))
    return undefined
  return {
    severity: 'warning',
    message: `${describeObject(service.id)} stays and will select no Pods, since the sync deletes ${describeObject(workload.id)}`,
    fix: 'See which value no longer turns that workload on, or drop the Service too.',
  }
}

/**
 * Finds the Pods that have these labels now, since some labels are set as a Pod runs. A workload's Pod stands for those
 * that will replace it, which get the same.
 */
function livePods(namespace: string, matchLabels: Labels, cluster: Snapshot): Selected[] {
  const { future, moment } = cluster
  const labelSelector = formatSelector({ matchLabels })
  const search = { namespace, labelSelector, topic: '' }
  const present = new Snapshot(future, START)
  const pods = present.find([PODS], {
    ...search,
    matches: (it) => selects({ matchLabels }, it.metadata.labels),
  })
  const owns = (workload: Manifest | undefined, pod: Manifest): boolean =>
    workload !== undefined &&
    valueAt(pod, ['metadata', 'ownerReferences']) !== undefined &&
    selects(valueAt(workload, ['spec', 'selector']) as LabelSelector, pod.metadata.labels)
  const matches = (workload: Manifest): boolean => pods.some((pod) => owns(workload, pod))
  const owners =
    pods.length > 0
      ? future.search(future.workloadKinds(), { namespace, topic: labelSelector, matches }).timelines
      : []
  cluster.isWhole &&= present.isWhole
  return pods.flatMap((pod) => {
    const owner = owners.find(({ now }) => owns(now, pod))
    const labels = Object.entries(pod.metadata.labels ?? {})
    const acquired = Object.fromEntries(labels.filter(([key]) => !(key in (podLabelsOf(owner?.now) ?? {}))))
    if (!owner) return { key: 'pods', of: pod, acquired }
    const states = moment === START ? [owner.now] : successorsOf(owner, future).map(({ last }) => last)
    return states.flatMap((of) => (of && hasPods(of) ? { key: 'pods', of, acquired } : []))
  })
}

/**
 * Whether the selector matches a template's labels, ignoring keys that the template lacks and its Pods may get at run
 * time.
 */
function maySelect(selector: Labels | undefined, template: Labels | undefined): boolean {
  const shared = Object.entries(selector ?? {}).filter(([key]) => template && key in template)
  return shared.length > 0 && shared.every(([key, value]) => template?.[key] === value)
}
