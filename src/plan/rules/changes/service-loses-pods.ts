import { isDeepStrictEqual } from 'node:util'
import { isBuiltIn, isKind, isService, LONG_RUNNING_KINDS, PODS, SERVICES } from '../../../objects/kinds.ts'
import { formatSelector, type LabelSelector, selects } from '../../../objects/labels.ts'
import { describeObject, isRecord, keyOf, type Manifest } from '../../../objects/object.ts'
import { textAt, valueAt } from '../../../objects/value-at.ts'
import { podLabelsOf, replicasOf } from '../../../objects/workload.ts'
import { acceptFlag } from '../../model/finding.ts'
import { type FutureState, futureStateOf, type ObjectTimeline } from '../future-state/future-state.ts'
import { type ChangeRule, locationOf, type RuleVerdict } from '../rule.ts'

const ID = 'service-loses-pods'

// Labels that Kubernetes adds to each Pod of a StatefulSet, and that no template has.
const PER_POD = ['statefulset.kubernetes.io/pod-name', 'apps.kubernetes.io/pod-index']

type Labels = Record<string, string>

/** A workload's Pods or a bare Pod, with their labels now and those of the Pods that will replace them. */
interface Pods {
  of: ObjectTimeline
  now: Labels | undefined
  last: Labels[]
}

export const serviceLosesPods: ChangeRule = {
  id: ID,
  check(changeSet) {
    const future = futureStateOf(changeSet)
    const reselecting = future.touched.filter(
      ({ id, now, last }) => isService(id) && !isDeepStrictEqual(selectorOf(now), selectorOf(last)),
    )
    const ofRelabelled = future.touched
      .filter(
        ({ id, now, last }) =>
          isKind(id, ...LONG_RUNNING_KINDS) && now && !isDeepStrictEqual(podLabelsOf(now), podLabelsOf(last)),
      )
      .flatMap(({ id, now }) => {
        const matches = (service: Manifest): boolean => maySelect(selectorOf(service), podLabelsOf(now))
        return future.search([SERVICES], { namespace: id.namespace, topic: keyOf(id), matches }).timelines
      })
    const services = new Map([...reselecting, ...ofRelabelled].map((it) => [keyOf(it.id), it]))
    return [...services.values()].flatMap(
      (service) => checkService(service, future, changeSet.preview === 'offline') ?? [],
    )
  },
}

function checkService(
  service: ObjectTimeline,
  future: FutureState,
  isOffline: boolean,
): RuleVerdict | undefined {
  const { namespace } = service.id
  const [old, next] = [selectorOf(service.now), selectorOf(service.last)]
  if (!old || !next) return undefined
  const fits = (selector: Labels, labels: Labels | undefined): boolean =>
    labels !== undefined && selects({ matchLabels: selector }, labels)
  const here = future.touched.filter(({ id }) => id.namespace === namespace)
  if (here.some(({ id, last }) => id.group !== 'batch' && fits(next, podLabelsOf(last)))) return undefined

  const { pods, isWhole } = candidatePods(future, service, [old, next])
  const lost = pods.find(({ now, last }) => fits(old, now) && last.length > 0)
  if (!lost || pods.some(({ last }) => last.some((labels) => fits(next, labels)))) return undefined

  const unmet = Object.entries(next).filter(
    ([key, value]) => !lost.last.some((labels) => labels[key] === value),
  )
  const isSetAtRuntime = ([key]: string[]): boolean =>
    key !== undefined && key in old && !(key in (podLabelsOf(lost.of.now) ?? {}))
  const isOperators = lost.of.id.kind === PODS.kind || Boolean(lost.of.now?.metadata.ownerReferences?.length)
  const awaitsOperator = here.some(
    ({ id, change }) =>
      change?.action === 'create' && !isBuiltIn(id.group) && unmet.some(([, value]) => value === id.name),
  )
  const isCertain = (isWhole || isOffline) && !isOperators && !awaitsOperator && !unmet.every(isSetAtRuntime)
  const cause = isDeepStrictEqual(old, next) ? lost.of : service
  const labels = unmet.map(([key, value]) => `${key}=${value}`).join(', ')
  return {
    ...(cause.change ? locationOf(cause.change) : { object: cause.id }),
    severity: isCertain ? 'error' : 'warning',
    message: `${describeObject(service.id)} selects the Pods of ${describeObject(lost.of.id)} now, and will select none, since they will lack ${labels}`,
    fix: `Make the Service's selector and the Pods' labels agree. If something else will label them, pass ${acceptFlag(ID, cause.id)}.`,
    isAcceptable: true,
  }
}

/**
 * Finds the Pods that either selector may match. Templates stand for their Pods, but live Pods are read too, since
 * some labels are set at run time.
 */
function candidatePods(
  future: FutureState,
  { id }: ObjectTimeline,
  selectors: Labels[],
): { pods: Pods[]; isWhole: boolean } {
  const [namespace, topic] = [id.namespace, keyOf(id)]
  const workloads = future.search(LONG_RUNNING_KINDS, {
    namespace,
    topic,
    matches: (workload) => selectors.some((selector) => maySelect(selector, podLabelsOf(workload))),
  })
  const live = selectors.map((matchLabels) =>
    future.search([PODS], {
      namespace,
      topic,
      labelSelector: formatSelector({ matchLabels }),
      matches: ({ metadata }) => selects({ matchLabels }, metadata.labels),
    }),
  )
  const ofWorkload = (workload: ObjectTimeline, now = podLabelsOf(running(workload.now))): Pods => {
    const template = podLabelsOf(workload.now) ?? {}
    const own = Object.fromEntries(Object.entries(now ?? {}).filter(([key]) => !(key in template)))
    const heirs = future
      .successorsOf(workload)
      .map(({ last }) => podLabelsOf(running(last)))
      .filter(isRecord)
    return { of: workload, now, last: heirs.map((labels) => ({ ...own, ...labels })) }
  }
  const ofPod = (pod: ObjectTimeline): Pods => {
    const { labels, ownerReferences } = pod.now?.metadata ?? {}
    const owner = workloads.timelines.find(
      ({ now }) =>
        now && ownerReferences && selects(valueAt(now, ['spec', 'selector']) as LabelSelector, labels),
    )
    return owner
      ? ofWorkload(owner, labels)
      : { of: pod, now: labels, last: pod.last ? [pod.last.metadata.labels ?? {}] : [] }
  }
  return {
    pods: [
      ...workloads.timelines.map((it) => ofWorkload(it)),
      ...live.flatMap(({ timelines }) => timelines.map(ofPod)),
    ],
    isWhole: [workloads, ...live].every(({ isWhole }) => isWhole),
  }
}

function running(workload: Manifest | undefined): Manifest | undefined {
  return workload && replicasOf(workload) > 0 ? workload : undefined
}

function selectorOf(service: Manifest | undefined): Labels | undefined {
  const selector = valueAt(service, ['spec', 'selector'])
  if (!isRecord(selector) || textAt(service, ['spec', 'type']) === 'ExternalName') return undefined
  const entries = Object.entries(selector).filter(([key]) => !PER_POD.includes(key))
  return entries.length > 0 ? (Object.fromEntries(entries) as Labels) : undefined
}

/**
 * Whether the selector matches a template's labels, ignoring keys that the template lacks and its Pods may get at run
 * time.
 */
function maySelect(selector: Labels | undefined, template: Labels | undefined): boolean {
  const shared = Object.entries(selector ?? {}).filter(([key]) => template && key in template)
  return shared.length > 0 && shared.every(([key, value]) => template?.[key] === value)
}
