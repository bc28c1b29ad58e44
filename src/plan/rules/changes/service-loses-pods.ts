import { isDeepStrictEqual } from 'node:util'
import { isBuiltIn, isKind, isService, LONG_RUNNING_KINDS, SERVICES } from '../../../objects/kinds.ts'
import { formatSelector, type LabelSelector, selects } from '../../../objects/labels.ts'
import { describeObject, isRecord, keyOf, type Manifest } from '../../../objects/object.ts'
import { textAt, valueAt } from '../../../objects/value-at.ts'
import { podLabelsOf, replicasOf } from '../../../objects/workload.ts'
import { type Outlook, outlookOf, type Prospect } from '../future-state/outlook.ts'
import { type ChangeRule, placeOf, type Verdict } from '../rule.ts'
import { acceptFlag } from '../wording.ts'

const ID = 'service-loses-pods'
const POD = { group: '', kind: 'Pod' }
// Kubernetes gives these to each Pod of a StatefulSet.
const PER_POD = ['statefulset.kubernetes.io/pod-name', 'apps.kubernetes.io/pod-index']

type Labels = Record<string, string>

/** Some Pods, with their labels now and those of the Pods that will be in their place. */
interface Pods {
  of: Prospect
  now: Labels | undefined
  last: Labels[]
}

export const serviceLosesPods: ChangeRule = {
  id: ID,
  check(changeSet) {
    const outlook = outlookOf(changeSet)
    const reselecting = outlook.touched.filter(
      ({ id, now, last }) => isService(id) && !isDeepStrictEqual(selectorOf(now), selectorOf(last)),
    )
    const ofRelabelled = outlook.touched
      .filter(
        ({ id, now, last }) =>
          isKind(id, ...LONG_RUNNING_KINDS) && now && !isDeepStrictEqual(podLabelsOf(now), podLabelsOf(last)),
      )
      .flatMap(({ id, now }) => {
        const matches = (service: Manifest): boolean => maySelect(selectorOf(service), podLabelsOf(now))
        return outlook.search([SERVICES], { namespace: id.namespace, topic: keyOf(id), matches }).prospects
      })
    const services = new Map([...reselecting, ...ofRelabelled].map((it) => [keyOf(it.id), it]))
    return [...services.values()].flatMap((service) => judge(service, outlook, changeSet.isOffline) ?? [])
  },
}

function judge(service: Prospect, outlook: Outlook, isOffline: boolean): Verdict | undefined {
  const { namespace } = service.id
  const [old, next] = [selectorOf(service.now), selectorOf(service.last)]
  if (!old || !next) return undefined
  const fits = (selector: Labels, labels: Labels | undefined): boolean =>
    labels !== undefined && selects({ matchLabels: selector }, labels)
  const here = outlook.touched.filter(({ id }) => id.namespace === namespace)
  if (here.some(({ id, last }) => id.group !== 'batch' && fits(next, podLabelsOf(last)))) return undefined

  const { pods, isWhole } = podsNear(outlook, service, [old, next])
  const lost = pods.find(({ now, last }) => fits(old, now) && last.length > 0)
  if (!lost || pods.some(({ last }) => last.some((labels) => fits(next, labels)))) return undefined

  const unmet = Object.entries(next).filter(
    ([key, value]) => !lost.last.some((labels) => labels[key] === value),
  )
  const isSetAtRuntime = ([key]: string[]): boolean =>
    key !== undefined && key in old && !(key in (podLabelsOf(lost.of.now) ?? {}))
  const isOperators = lost.of.id.kind === POD.kind || Boolean(lost.of.now?.metadata.ownerReferences?.length)
  const awaitsOperator = here.some(
    ({ id, change }) =>
      change?.action === 'create' && !isBuiltIn(id.group) && unmet.some(([, value]) => value === id.name),
  )
  const isCertain = (isWhole || isOffline) && !isOperators && !awaitsOperator && !unmet.every(isSetAtRuntime)
  const cause = isDeepStrictEqual(old, next) ? lost.of : service
  const labels = unmet.map(([key, value]) => `${key}=${value}`).join(', ')
  return {
    ...(cause.change ? placeOf(cause.change) : { object: cause.id }),
    severity: isCertain ? 'error' : 'warning',
    message: `${describeObject(service.id)} selects the Pods of ${describeObject(lost.of.id)} now, and will select none, since they will lack ${labels}`,
    fix: `Make the Service's selector and the Pods' labels agree. If something else will label them, pass ${acceptFlag(ID, cause.id)}.`,
    isAcceptable: true,
  }
}

/** The workloads' templates stand for their Pods, but only live Pods show the labels that they get as they run. */
function podsNear(
  outlook: Outlook,
  { id }: Prospect,
  selectors: Labels[],
): { pods: Pods[]; isWhole: boolean } {
  const [namespace, topic] = [id.namespace, keyOf(id)]
  const workloads = outlook.search(LONG_RUNNING_KINDS, {
    namespace,
    topic,
    matches: (workload) => selectors.some((selector) => maySelect(selector, podLabelsOf(workload))),
  })
  const live = selectors.map((matchLabels) =>
    outlook.search([POD], {
      namespace,
      topic,
      labelSelector: formatSelector({ matchLabels }),
      matches: ({ metadata }) => selects({ matchLabels }, metadata.labels),
    }),
  )
  const ofWorkload = (workload: Prospect, now = podLabelsOf(running(workload.now))): Pods => {
    const template = podLabelsOf(workload.now) ?? {}
    const own = Object.fromEntries(Object.entries(now ?? {}).filter(([key]) => !(key in template)))
    const heirs = outlook
      .successorsOf(workload)
      .map(({ last }) => podLabelsOf(running(last)))
      .filter(isRecord)
    return { of: workload, now, last: heirs.map((labels) => ({ ...own, ...labels })) }
  }
  const ofPod = (pod: Prospect): Pods => {
    const { labels, ownerReferences } = pod.now?.metadata ?? {}
    const owner = workloads.prospects.find(
      ({ now }) =>
        now && ownerReferences && selects(valueAt(now, ['spec', 'selector']) as LabelSelector, labels),
    )
    return owner
      ? ofWorkload(owner, labels)
      : { of: pod, now: labels, last: pod.last ? [pod.last.metadata.labels ?? {}] : [] }
  }
  return {
    pods: [
      ...workloads.prospects.map((it) => ofWorkload(it)),
      ...live.flatMap(({ prospects }) => prospects.map(ofPod)),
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

/** Whether it does, once the Pods have got the labels that their template lacks. */
function maySelect(selector: Labels | undefined, template: Labels | undefined): boolean {
  const shared = Object.entries(selector ?? {}).filter(([key]) => template && key in template)
  return shared.length > 0 && shared.every(([key, value]) => template?.[key] === value)
}
