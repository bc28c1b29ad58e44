import type { LiveObject } from '../../objects/object.ts'
import { trueCondition } from '../../objects/status.ts'
import { listAt, textAt, valueAt } from '../../objects/value-at.ts'

// The Pod statuses that the stand-in for a kubelet reports. No container runs, so they imitate a real kubelet's.

/** How a container fails: it exits with code 1, its image cannot be pulled, or it runs and never gets ready. */
export type PodFailure = 'CrashLoopBackOff' | 'ImagePullBackOff' | 'NotReady'

/** The failures that a test has asked the stand-ins to simulate. */
export class SimulatedFailures {
  /** How containers fail, by their image. */
  readonly failures = new Map<string, PodFailure>()
  /** The claims and load balancers that are left waiting, as `namespace/name`. */
  readonly heldPending = new Set<string>()
}

// A Pod counts as ready since this time, so that no minReadySeconds has to be waited out.
const LONG_AGO = '2000-01-01T00:00:00Z'

/** Returns the status that the stand-in gives a Pod, or undefined if the Pod already has it. */
export function nextPodStatus(pod: LiveObject, failures: Map<string, PodFailure>): object | undefined {
  const phase = textAt(pod, ['status', 'phase'])
  if (phase === 'Succeeded' || phase === 'Failed') return undefined
  const containers = listAt(pod, ['spec', 'containers']).map((container) => {
    const [name, image = ''] = [textAt(container, ['name']), textAt(container, ['image'])]
    return { name, image, failure: failures.get(image) }
  })
  const failure = containers.find((it) => it.failure)?.failure
  const restartPolicy = textAt(pod, ['spec', 'restartPolicy'])
  if (!failure && restartPolicy !== 'Always') return { phase: 'Succeeded' }
  if (failure ? textAt(pod, ['status', 'message']) === failure : trueCondition(pod, 'Ready')) return undefined

  const hasEnded = failure === 'CrashLoopBackOff' && restartPolicy === 'Never'
  const conditions = ['PodScheduled', 'Initialized', 'ContainersReady', 'Ready'].map((type) => ({
    type,
    status: failure && type.endsWith('Ready') ? 'False' : 'True',
    lastTransitionTime: LONG_AGO,
  }))
  const containerStatuses = containers.map((container, index) => {
    const restarts = valueAt(listAt(pod, ['status', 'containerStatuses'])[index], ['restartCount'])
    return containerStatus(container, Number(restarts ?? 0), hasEnded)
  })
  const livePhase = failure === 'ImagePullBackOff' ? 'Pending' : 'Running'
  return {
    phase: hasEnded ? 'Failed' : livePhase,
    message: failure ?? null,
    conditions,
    containerStatuses,
    // A Service has no endpoint for a Pod without an address.
    podIP: textAt(pod, ['status', 'podIP']) ?? addressFromUid(pod.metadata.uid),
  }
}

function containerStatus(
  { name, image, failure }: { name: string | undefined; image: string; failure: PodFailure | undefined },
  restarts: number,
  hasEnded: boolean,
): object {
  const crashes = failure === 'CrashLoopBackOff' && !hasEnded
  const terminated = { exitCode: 1, reason: 'Error' }
  const started = hasEnded ? { terminated } : { running: {} }
  return {
    name,
    image,
    imageID: '',
    ready: !failure,
    restartCount: restarts + Number(crashes),
    state: crashes || failure === 'ImagePullBackOff' ? { waiting: { reason: failure } } : started,
    lastState: crashes ? { terminated } : {},
  }
}

function addressFromUid(uid: string): string {
  return `10.244.${Buffer.from(uid.slice(0, 4), 'hex').join('.')}`
}
