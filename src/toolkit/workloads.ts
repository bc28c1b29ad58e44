import { ShipstepError } from '../errors.ts'
import { STEP } from '../fields/managers.ts'
import { unlessForbidden } from '../kube/api-error.ts'
import { listAll } from '../kube/pages.ts'
import type { Address, Resource } from '../kube/resource.ts'
import { PODS } from '../kube/resource.ts'
import { formatSelector } from '../objects/labels.ts'
import type { LiveMetadata } from '../objects/object.ts'
import { nameOf } from '../objects/object.ts'
import type { Session } from '../session/session.ts'
import { poll } from '../time.ts'
import { formatDuration } from '../units.ts'
import { restartObstacle, rolloutOf, type Workload } from './rollout.ts'

export interface Target {
  resource: Resource
  address: Address
  timeoutMs: number
}

interface Pod {
  metadata: LiveMetadata
  status?: { phase?: string }
}

export async function restart(session: Session, target: Target): Promise<void> {
  requireKind(target, ['Deployment', 'StatefulSet', 'DaemonSet'])
  const obstacle = restartObstacle(await read(session, target))
  if (obstacle)
    throw new ShipstepError(`${labelOf(target)} cannot be restarted: ${obstacle}`, 'Delete its Pods instead.')
  const annotations = { 'kubectl.kubernetes.io/restartedAt': new Date().toISOString() }
  await rollOut(session, target, { template: { metadata: { annotations } } })
}

export async function scale(session: Session, target: Target, replicas: number): Promise<void> {
  requireKind(target, ['Deployment', 'StatefulSet'])
  if (!Number.isInteger(replicas) || replicas < 0)
    throw new ShipstepError(`${labelOf(target)} cannot have ${replicas} replicas`, 'Give a whole number.')
  const deadline = performance.now() + target.timeoutMs
  await rollOut(session, target, { replicas })
  await awaitSurplusPods(session, target, replicas, deadline)
}

/** A controller stops counting a Pod once it is told to end, though it may go on running for minutes. */
async function awaitSurplusPods(
  session: Session,
  target: Target,
  replicas: number,
  deadline: number,
): Promise<void> {
  const { kube, log, signal } = session
  const { selector = {} } = (await read(session, target)).spec
  const query = { namespace: target.address.namespace, labelSelector: formatSelector(selector) }
  const isItsOwn = ({ metadata, status }: Pod): boolean =>
    !/^(Succeeded|Failed)$/.test(status?.phase ?? '') &&
    (metadata.ownerReferences ?? []).some(({ kind, name }) =>
      kind === 'ReplicaSet'
        ? name.replace(/-[^-]*$/, '') === target.address.name
        : kind === target.resource.kind && name === target.address.name,
    )
  const haveEnded = async (): Promise<boolean> => {
    const pods = await unlessForbidden(listAll<Pod>(kube, PODS, query))
    if (!pods) log.warn(`This user may not list Pods, so those of ${labelOf(target)} may still be running.`)
    return (pods ?? []).filter(isItsOwn).length <= replicas
  }
  if (await poll(haveEnded, { timeoutMs: deadline - performance.now(), signal: signal() })) return
  throw new ShipstepError(
    `${labelOf(target)} was scaled to ${replicas}, but its other Pods did not end in ${formatDuration(target.timeoutMs)}`,
    'Look at its Pods, and run this again.',
  )
}

async function rollOut(session: Session, target: Target, spec: object): Promise<void> {
  const { kube, log, signal } = session
  const { resource, address, timeoutMs } = target
  let rollout = rolloutOf(await kube.patch<Workload>(resource, address, { spec }, STEP))
  log.info(`Waiting for ${labelOf(target)} to roll out`)
  const hasEnded = async (): Promise<boolean> => {
    rollout = rolloutOf(await read(session, target))
    return rollout.state !== 'waiting'
  }
  await poll(hasEnded, { timeoutMs, signal: signal() })
  if (rollout.state === 'done') return
  const what = rollout.state === 'failed' ? 'has stalled' : `did not roll out in ${formatDuration(timeoutMs)}`
  throw new ShipstepError(
    `${labelOf(target)} ${what}: ${rollout.detail}`,
    'Look at its Pods, and run this again.',
  )
}

async function read({ kube }: Session, target: Target): Promise<Workload> {
  const workload = await kube.get<Workload>(target.resource, target.address)
  if (workload) return workload
  throw new ShipstepError(`${labelOf(target)} does not exist`, 'Check its name, or give the step a `when`.')
}

function requireKind(target: Target, kinds: string[]): void {
  if (target.resource.group === 'apps' && kinds.includes(target.resource.kind)) return
  throw new ShipstepError(`${labelOf(target)} is not a ${kinds.join(' or ')}`, 'Use kube.patch and waitFor.')
}

function labelOf({ resource: { kind }, address: { namespace = '', name } }: Target): string {
  return nameOf({ kind, namespace, name })
}
