import { isDeepStrictEqual } from 'node:util'
import { groupKind, isKind, isService, SERVICES } from '../../../objects/kinds.ts'
import type { LabelSelector } from '../../../objects/labels.ts'
import { describeObject, idOf, type Manifest } from '../../../objects/object.ts'
import {
  type ContainerPort,
  containerPortsOf,
  declaredTargetOf,
  describePort,
  protocolOf,
  type ServicePort,
  servicePortsOf,
} from '../../../objects/service.ts'
import { listAt, type Node, nodesAt, textsAt, valueAt } from '../../../objects/value-at.ts'
import { hasPods, podTemplateOf } from '../../../objects/workload.ts'
import { union } from '../../../util/lists.ts'
import { listOf } from '../../../util/text.ts'
import {
  alters,
  changesSelection,
  selecting,
  serviceSelectorOf,
  specOf,
  workloadsSelectedBy,
} from './affected.ts'
import { type Link, placeAmong, type Relation, relationRule } from './relation.ts'

const NETWORK_POLICIES = groupKind('NetworkPolicy', 'networking.k8s.io')

interface ServedPort extends Link {
  service: Manifest
  port: ServicePort
  target: ContainerPort
  /** The policies that isolate the Pods. */
  policies: Manifest[]
}

/** The network policies admit somebody to a port of a workload that a Service serves. */
const isOpen: Relation<ServedPort> = {
  subjectsOf(changed, future) {
    const { id, now, last } = changed
    if (isKind(id, NETWORK_POLICIES))
      return alters(changed, specOf) ? workloadsSelectedBy(changed, isolatedBy, future) : []
    if (isService(id))
      return now && last && alters(changed, servicePortsOf)
        ? workloadsSelectedBy(changed, serviceSelectorOf, future)
        : []
    const isAffected =
      hasPods(now) &&
      (alters(changed, containerPortsOf) || changesSelection(changed, NETWORK_POLICIES, isolatedBy, future))
    return isAffected ? [changed] : []
  },
  linksOf(workload, cluster) {
    // Policies do not apply to Pods on the node's network.
    if (!hasPods(workload) || valueAt(podTemplateOf(workload), ['spec', 'hostNetwork'])) return []
    const policies = cluster.find([NETWORK_POLICIES], selecting(workload, isolatedBy))
    return cluster.find([SERVICES], selecting(workload, serviceSelectorOf)).flatMap((service) =>
      servicePortsOf(service).flatMap((port) => {
        const target = declaredTargetOf(port, workload) ?? {
          ...port,
          name: undefined,
          number: Number(port.target),
        }
        const isBroken = policies.length > 0 && !rulesOf(policies).some((it) => admits(it, target))
        return target.number
          ? { key: `${target.number}/${target.protocol}`, isBroken, service, port, target, policies }
          : []
      }),
    )
  },
  continues: (old, next) => isSamePort(old, next) && !slipsFromRule(old, next),
}

export const networkPolicyClosesPort = relationRule(
  'network-policy-closes-port',
  isOpen,
  ({ subject, lost, next, causes }) => {
    const closed = lost.flatMap(({ was }) => next.find((it) => isSamePort(was, it)) ?? [])
    const [first] = closed
    if (!first) return undefined
    const ports = union(closed.map(({ target }) => describePort(target)))
    const policies = first.policies.map(idOf)
    return {
      ...placeAmong(causes, policies),
      severity: 'warning',
      message: `${describeObject(idOf(first.service))} serves port${ports.length > 1 ? 's' : ''} ${listOf(ports, 5)} of ${describeObject(subject.id)}, to which ${listOf(policies.map(describeObject), 3)} will admit ${first.isBroken ? 'nobody' : 'fewer clients, since a rule still has the old port'}`,
      fix: "Allow that in an ingress rule of a policy that selects those Pods, as through the chart's values for extra rules.",
    }
  },
)

/** A port that is renumbered is still the one that the Service's clients use. */
function isSamePort(old: ServedPort, next: ServedPort): boolean {
  const isSameService = old.service.metadata.name === next.service.metadata.name
  const isSameName = old.port.name !== undefined && old.port.name === next.port.name
  return old.key === next.key || (isSameService && (isSameName || old.port.port === next.port.port))
}

/**
 * Whether a rule stays as it is, while the port gets a name or number that it lacks. A rule that is narrowed or dropped
 * is somebody's decision, as long as the port stays open to some.
 */
function slipsFromRule(old: ServedPort, next: ServedPort): boolean {
  const admitting = rulesOf(next.policies).filter((rule) => admits(rule, next.target))
  return rulesOf(old.policies).some(
    (rule) =>
      admits(rule, old.target) &&
      rulesOf(next.policies).some((it) => isDeepStrictEqual(it, rule)) &&
      !admitting.some((it) => listAt(it, ['from']).length === 0 || isDeepStrictEqual(it.from, rule.from)),
  )
}

/** Returns the selector of the Pods whose incoming connections a policy limits. */
function isolatedBy(policy: Manifest | undefined): LabelSelector | undefined {
  const types = textsAt(policy, 'spec.policyTypes')
  if (!policy || (types.length > 0 && !types.includes('Ingress'))) return undefined
  return (valueAt(policy, ['spec', 'podSelector']) ?? {}) as LabelSelector
}

function rulesOf(policies: Manifest[]): Node[] {
  return policies.flatMap((policy) => nodesAt(policy, 'spec.ingress'))
}

function admits(rule: Node, { name, number, protocol }: ContainerPort): boolean {
  const covers = ({ port, endPort = port }: Node): boolean =>
    !port || port === name || (Number(port) <= number && number <= Number(endPort))
  const ports = nodesAt(rule, 'ports')
  return ports.length === 0 || ports.some((it) => protocolOf(it) === protocol && covers(it))
}
