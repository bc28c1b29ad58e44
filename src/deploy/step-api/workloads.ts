import { unlessForbidden } from '../../clients/kube/api-error.ts'
import { listAll } from '../../clients/kube/pages.ts'
import { rolloutState, type Workload, whyNoRollout } from '../../health/kinds/rollout.ts'
import { PODS } from '../../objects/kinds.ts'
import { formatSelector } from '../../objects/labels.ts'
import type { LiveMetadata, LiveObject } from '../../objects/object.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError, TimedOutError } from '../../util/errors.ts'
import { poll } from '../../util/time.ts'
import { formatDuration } from '../../util/units.ts'
import { type CallTarget, describeTarget } from './writes.ts'

interface Pod {
  metadata: LiveMetadata
  status?: { phase?: string }
}

export async function restart(
  session: Session,
  target: CallTarget,
  { wait = true }: { wait?: boolean } = {},
): Promise<void> {
  requireKind(target, ['Deployment', 'StatefulSet', 'DaemonSet'])
  const obstacle = whyNoRollout(await read(target))
  if (obstacle)
    throw new ShipstepError(
      `${describeTarget(target)} cannot be restarted: ${obstacle}`,
      'Delete its Pods instead.',
    )
  const annotations = { 'kubectl.kubernetes.io/restartedAt': new Date().toISOString() }
  await rollOut(session, target, { template: { metadata: { annotations } } }, { wait })
}

export async function scale(
  session: Session,
  target: CallTarget,
  replicas: number,
  { wait = true }: { wait?: boolean } = {},
): Promise<void> {
  requireKind(target, ['Deployment', 'StatefulSet'])
  if (!Number.isInteger(replicas) || replicas < 0)
    throw new ShipstepError(
      `${describeTarget(target)} cannot have ${replicas} replicas`,
      'Give a whole number.',
    )
  const deadline = performance.now() + target.timeoutMs
  await rollOut(session, target, { replicas }, { wait })
  if (wait && !target.writes.dryRun) await awaitSurplusPods(session, target, replicas, deadline)
}

/**
 * Waits until the surplus Pods have ended. A controller stops counting a Pod once it is told to end, though it may run
 * on for minutes.
 */
async function awaitSurplusPods(
  session: Session,
  target: CallTarget,
  replicas: number,
  deadline: number,
): Promise<void> {
  const { kube, log, signal } = session
  const { selector = {} } = (await read(target)).spec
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
    if (!pods)
      log.warn(`This user may not list Pods, so those of ${describeTarget(target)} may still be running.`)
    return (pods ?? []).filter(isItsOwn).length <= replicas
  }
  if (await poll(haveEnded, { timeoutMs: deadline - performance.now(), signal: signal() })) return
  throw new TimedOutError(
    `${describeTarget(target)} was scaled to ${replicas}, but its other Pods did not end in ${formatDuration(target.timeoutMs)}`,
    'Look at its Pods, and run this again.',
  )
}

async function rollOut(
  session: Session,
  target: CallTarget,
  spec: object,
  { wait }: { wait: boolean },
): Promise<void> {
  const { log, signal } = session
  const { resource, address, timeoutMs, writes } = target
  await writes.patch(resource, address, { spec })
  let rollout = rolloutState(await read(target))
  if (writes.dryRun || !wait) return
  log.info(`Waiting for ${describeTarget(target)} to roll out`)
  const hasEnded = async (): Promise<boolean> => {
    rollout = rolloutState(await read(target))
    return rollout.state !== 'waiting'
  }
  await poll(hasEnded, { timeoutMs, signal: signal() })
  if (rollout.state === 'done') return
  const what = rollout.state === 'failed' ? 'has stalled' : `did not roll out in ${formatDuration(timeoutMs)}`
  throw new (rollout.state === 'failed' ? ShipstepError : TimedOutError)(
    `${describeTarget(target)} ${what}: ${rollout.detail}`,
    'Look at its Pods, and run this again.',
  )
}

async function read(target: CallTarget): Promise<Workload> {
  const workload = await target.writes.read(target.resource, target.address)
  if (workload) return workload as LiveObject & Workload
  throw new ShipstepError(
    `${describeTarget(target)} does not exist`,
    'Check its name, or give the step a `when`.',
  )
}

function requireKind(target: CallTarget, kinds: string[]): void {
  if (target.resource.group === 'apps' && kinds.includes(target.resource.kind)) return
  throw new ShipstepError(
    `${describeTarget(target)} is not a ${kinds.join(' or ')}`,
    'Use kube.patch and waitFor.',
  )
}

/** Deletes an object, and returns whether it existed. */
export async function deleteObject(
  { kube, log, signal }: Session,
  target: CallTarget,
  { orphan, wait }: { orphan?: boolean; wait?: boolean },
): Promise<boolean> {
  const { resource, address, timeoutMs, writes } = target
  const uid = wait ? (await writes.read(resource, address))?.metadata.uid : undefined
  let existed = false
  await writes.write(resource, address, async () => {
    existed = await kube.delete(resource, address, { orphan, dryRun: writes.dryRun })
    return undefined
  })
  if (!uid || writes.dryRun) return existed

  log.info(`Waiting for ${describeTarget(target)} to be deleted`)
  // Compare the uid, since a controller may create another object of the same name at once.
  const isGone = async (): Promise<boolean> => (await kube.getMetadata(resource, address))?.uid !== uid
  if (await poll(isGone, { timeoutMs, signal: signal() })) return existed
  throw new TimedOutError(
    `${describeTarget(target)} was still there after ${formatDuration(timeoutMs)}`,
    'Look at its finalizers, and run this again.',
  )
}
