import { isService } from '../../../objects/kinds.ts'
import { describeObject, idOf, type Manifest } from '../../../objects/object.ts'
import {
  containerPortsOf,
  declaredTargetOf,
  podSelectorOf,
  type ServicePort,
  servicePortsOf,
} from '../../../objects/service.ts'
import { hasPods } from '../../../objects/workload.ts'
import { listOf } from '../../../util/text.ts'
import { alters, selectsPodsOf, serviceSelectorOf, servicesOf } from './affected.ts'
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
    return losesPort ? servicesOf(changed, future) : []
  },
  linksOf(service, cluster) {
    const selector = serviceSelectorOf(service)
    const search = { namespace: idOf(service).namespace, topic: `behind ${JSON.stringify(selector)}` }
    const workloads = selector
      ? cluster.workloads({ ...search, matches: (it) => selectsPodsOf(selector, it) })
      : []
    return servicePortsOf(service).flatMap((port) => {
      const declaring = workloads.find((it) => declaredTargetOf(port, it))
      const workload = declaring ?? workloads[0]
      return workload ? { key: `${port.port}/${port.protocol}`, isBroken: !declaring, port, workload } : []
    })
  },
  continues: (old, next) =>
    old.key === next.key || (old.port.name !== undefined && old.port.name === next.port.name),
}

export const serviceLosesPort = relationRule('service-loses-port', reachesPort, ({ subject, lost }) =>
  lost.flatMap(({ was, broken }) => {
    if (!broken || !looksWrong(was, broken)) return []
    const declared = containerPortsOf(broken.workload).map(({ name, number }) =>
      name ? `${name} (${number})` : `${number}`,
    )
    return {
      severity: 'warning',
      message: `Port ${broken.port.port} of ${describeObject(subject.id)} will lead to port ${broken.port.target} of ${describeObject(idOf(broken.workload))}, whose Pods will declare ${declared.length > 0 ? `only ${listOf(declared, 5)}` : 'no port'}`,
      fix: "Set the Service's targetPort to the port on which the Pods listen.",
    }
  }),
)

/** A Pod may listen on a number that it does not declare. So it means nothing if it only stops declaring any. */
function looksWrong(was: Target, { port, workload }: Target): boolean {
  const isSameNumber = port.target === declaredTargetOf(was.port, was.workload)?.number
  return !isSameNumber || containerPortsOf(workload).length > 0
}
