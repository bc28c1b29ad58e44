import { isService, SERVICES } from '../../../objects/kinds.ts'
import { describeObject, idOf, type Manifest } from '../../../objects/object.ts'
import {
  containerPortsOf,
  declaredTargetOf,
  describePort,
  podSelectorOf,
  type ServicePort,
  servicePortsOf,
} from '../../../objects/service.ts'
import { hasPods } from '../../../objects/workload.ts'
import { listOf } from '../../../util/text.ts'
import { type FutureState, futureStateOf } from '../future-state/future-state.ts'
import { END } from '../future-state/schedule.ts'
import { Snapshot } from '../future-state/snapshot.ts'
import { nextStatesOf } from '../future-state/successors.ts'
import type { RuleVerdict } from '../rule.ts'
import { alters, selectedBy, selecting, serviceSelectorOf } from './affected.ts'
import { type Link, type Relation, relationRule } from './relation.ts'

interface Target extends Link {
  port: ServicePort
  /** A workload behind the Service: one that declares the port, if any does. */
  workload: Manifest
}

/** A Service's port leads to a port that its Pods declare. */
const reachesPort: Relation<Target> = {
  subjectsOf(changed, future) {
    const { id, now, last } = changed
    if (isService(id))
      return alters(changed, (it) => [servicePortsOf(it), podSelectorOf(it)]) ? [changed] : []
    const kept = containerPortsOf(last).map((it) => JSON.stringify(it))
    const losesPort = hasPods(now) && containerPortsOf(now).some((it) => !kept.includes(JSON.stringify(it)))
    return now && losesPort ? future.search([SERVICES], selecting(now, serviceSelectorOf)).timelines : []
  },
  linksOf(service, cluster) {
    const selector = serviceSelectorOf(service)
    const workloads = selector ? cluster.workloads(selectedBy(service, serviceSelectorOf)) : []
    return servicePortsOf(service).flatMap((port) => {
      const declaring = workloads.find((it) => declaredTargetOf(port, it))
      const workload = declaring ?? workloads[0]
      return workload ? { key: `${port.port}/${port.protocol}`, isBroken: !declaring, port, workload } : []
    })
  },
  continues: (old, next) =>
    old.key === next.key || (old.port.name !== undefined && old.port.name === next.port.name),
}

export const serviceLosesPort = relationRule(
  'service-loses-port',
  reachesPort,
  ({ subject, lost }, changeSet) =>
    lost.flatMap(({ was, broken }) => {
      const service = describeObject(subject.id)
      return (
        (broken
          ? misledVerdict(service, was, broken)
          : droppedVerdict(service, was, futureStateOf(changeSet))) ?? []
      )
    }),
)

function misledVerdict(service: string, was: Target, { port, workload }: Target): RuleVerdict | undefined {
  const declared = containerPortsOf(workload).map(describePort)
  // A Pod may listen on a number that it does not declare, so it means nothing if it only stops declaring any.
  if (declared.length === 0 && port.target === declaredTargetOf(was.port, was.workload)?.number)
    return undefined
  return {
    severity: 'warning',
    message: `Port ${port.port} of ${service} will lead to port ${port.target} of ${describeObject(idOf(workload))}, whose Pods will declare ${declared.length > 0 ? `only ${listOf(declared, 5)}` : 'no port'}`,
    fix: "Set the Service's targetPort to the port on which the Pods listen.",
  }
}

/** Reports a port that the Pods go on declaring, and that no Service will lead to. */
function droppedVerdict(service: string, was: Target, future: FutureState): RuleVerdict | undefined {
  const old = declaredTargetOf(was.port, was.workload)
  const [workload] = nextStatesOf(was.workload, future)
  const target = containerPortsOf(workload).find(
    (it) => it.number === old?.number && it.protocol === old.protocol,
  )
  if (!workload || !target || !hasPods(workload)) return undefined
  const services = new Snapshot(future, END).find([SERVICES], selecting(workload, serviceSelectorOf))
  const isServed = services
    .flatMap(servicePortsOf)
    .some((it) => declaredTargetOf(it, workload)?.number === target.number)
  // With no Service at all, `service-loses-pods` has the word.
  if (isServed || services.length === 0) return undefined
  return {
    severity: 'warning',
    message: `${service} drops its port ${was.port.port}, and no Service will lead to port ${describePort(target)} of ${describeObject(idOf(workload))}, whose Pods still declare it`,
    fix: 'Keep that port in the Service. The chart may now take it from another value.',
  }
}
