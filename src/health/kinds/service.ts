import { selects } from '../../objects/labels.ts'
import { describeObject, idOf, type LiveObject } from '../../objects/object.ts'
import { containerPortsOf, podSelectorOf, type ServicePort, servicePortsOf } from '../../objects/service.ts'
import { listAt, textAt } from '../../objects/value-at.ts'
import { podLabelsOf, podTemplateOf, replicasOf } from '../../objects/workload.ts'
import { union } from '../../util/lists.ts'
import { listOf } from '../../util/text.ts'
import { warningLines } from '../events.ts'
import { failedHealth, type Health, type Observation } from '../health.ts'
import { containerSpecs } from './containers.ts'
import { podCountsOf, rolloutState, type Workload } from './rollout.ts'

type Backend = Observation['workloads'][number]

export function serviceHealth(observation: Observation): Health {
  const { live: service, endpoints } = observation
  const isLoadBalancer = textAt(service, ['spec', 'type']) === 'LoadBalancer'
  if (isLoadBalancer && listAt(service, ['status', 'loadBalancer', 'ingress']).length === 0) {
    const details = warningLines(observation, service.metadata.uid)
    return { status: 'progressing', summary: 'its load balancer has no address', details }
  }
  if (!endpoints) return { status: 'unknown', summary: 'its endpoints may not be read' }
  const matchLabels = podSelectorOf(service)
  const selected = observation.workloads.filter(
    ({ live }) => matchLabels && live.kind !== 'Job' && selects({ matchLabels }, podLabelsOf(live)),
  )
  return endpoints.ready > 0
    ? portsHealth(observation, selected.filter(isScaledUp))
    : healthWithoutEndpoints(observation, selected)
}

function healthWithoutEndpoints(
  { live: service, endpoints, before }: Observation,
  selected: Backend[],
): Health {
  const backends = selected.filter(isScaledUp).map(({ live }) => live as LiveObject & Workload)
  const expectsNone =
    textAt(service, ['spec', 'type']) === 'ExternalName' || (selected.length > 0 && backends.length === 0)
  // A Service without endpoints fails only if it had some before, since many charts have one for an optional component.
  if (before?.status !== 'healthy' || expectsNone)
    return { status: 'unknown', summary: 'it has no ready endpoint' }
  const unfinished = backends.filter((it) => it.kind !== 'Pod' && rolloutState(it).state !== 'done')
  const [awaited] = unfinished
  if (awaited) {
    // If no Pod is available at all, that explains everything, and the workload's own health decides.
    const isExplained =
      unfinished.length === backends.length && backends.every((it) => !podCountsOf(it).available)
    const summary = `it waits for ${describeObject(idOf(awaited))}`
    return { status: 'progressing', summary, cause: isExplained ? 'awaits-workload' : undefined }
  }
  return endpoints?.all
    ? { status: 'progressing', summary: 'none of its endpoints is ready' }
    : failedHealth(service, 'it has lost its endpoints', [
        'Compare its selector and its target ports with its Pods.',
      ])
}

/**
 * Kubernetes lists an endpoint whether or not the Pod listens on its port, and a Pod need not declare its ports. So a
 * port is at fault only if all of them led to a known one before the run.
 */
function portsHealth({ live: service, before, isChanged }: Observation, backends: Backend[]): Health {
  const ports = servicePortsOf(service)
  const declared = union(backends.flatMap(declaredPortsOf))
  const lacking = (port: ServicePort): Backend[] =>
    backends.filter((it) => !declaredPortsOf(it).includes(port.target) && !isMentioned(port, it))
  const astray = ports.filter((port) => backends.length === 0 || lacking(port).length > 0)
  const reached = ports.length - astray.length
  // Pods that merely stop declaring one port of several may well go on listening on it.
  const hasLostPort = reached < Math.min(before?.serving ?? 0, ports.length) && (isChanged || reached === 0)
  if (!hasLostPort || declared.length === 0)
    return { status: 'healthy', summary: 'it has a ready endpoint', serving: astray.length > 0 ? 0 : reached }
  const targets = listOf(astray.map(({ target }) => String(target)))
  const culprits = union(astray.flatMap(lacking)).map(({ live }) => describeObject(idOf(live)))
  return failedHealth(
    service,
    `it leads to port ${targets} of ${listOf(culprits, 2)}, whose Pods do not declare it`,
    [
      `The Pods that it selects declare ${listOf(declared.map(String))}. Correct its targetPort or its selector, or declare the port if they do listen on it.`,
    ],
  )
}

/** Takes in the Pods themselves, since admission may have added a sidecar to the template. */
function declaredPortsOf({ live, pods = [] }: Backend): ServicePort['target'][] {
  const ofPods = pods.flatMap(containerSpecs).flatMap(({ ports = [] }) => ports)
  return [...containerPortsOf(live).map(({ number }) => number), ...ofPods.map((it) => it.containerPort)]
}

/** Whether the number is in an argument, a variable or a probe. A name is the endpoint controller's to resolve. */
function isMentioned({ target }: ServicePort, { live }: Backend): boolean {
  if (typeof target === 'string') return true
  return new RegExp(`(?<!\\w)${target}(?!\\w)`).test(JSON.stringify(podTemplateOf(live)))
}

function isScaledUp({ live }: Backend): boolean {
  return replicasOf(live) > 0
}
