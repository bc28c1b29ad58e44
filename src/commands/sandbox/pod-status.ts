import type { LiveObject } from '../../objects/object.ts'
import { trueCondition } from '../../objects/status.ts'
import { listAt, textAt, valueAt } from '../../objects/value-at.ts'

// What the STAND-IN for a kubelet reports. No container runs, so these are the words that a real one is expected to use.

/** How a container fails: it exits with code 1, its image cannot be pulled, or it runs and never gets ready. */
export type PodFailure = 'CrashLoopBackOff' | 'ImagePullBackOff' | 'NotReady'

/** What a test has asked to go wrong. */
export class Mishaps {
  /** By image. */
  readonly failures = new Map<string, PodFailure>()
  /** The claims and load balancers that are left waiting, as `namespace/name`. */
  readonly neglected = new Set<string>()
}

// So that no minReadySeconds has to be waited out.
const LONG_AGO = '2000-01-01T00:00:00Z'

/** Undefined if the Pod has the status that it should. */
export function nextStatusOf(pod: LiveObject, failures: Map<string, PodFailure>): object | undefined {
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
  const containerStatuses = containers.map(({ name, image, failure }, index) => {
    const restarts = Number(
      valueAt(listAt(pod, ['status', 'containerStatuses'])[index], ['restartCount']) ?? 0,
    )
    const crashes = failure === 'CrashLoopBackOff' && !hasEnded
    const terminated = { exitCode: 1, reason: 'Error' }
    const isWaiting = crashes || failure === 'ImagePullBackOff'
    return {
      name,
      image,
      imageID: '',
      ready: !failure,
      restartCount: restarts + Number(crashes),
      state: isWaiting ? { waiting: { reason: failure } } : hasEnded ? { terminated } : { running: {} },
      lastState: crashes ? { terminated } : {},
    }
  })
  return {
    phase: hasEnded ? 'Failed' : failure === 'ImagePullBackOff' ? 'Pending' : 'Running',
    message: failure ?? null,
    conditions,
    containerStatuses,
    // A Service has no endpoint for a Pod without an address.
    podIP:
      textAt(pod, ['status', 'podIP']) ??
      `10.244.${pod.metadata.uid
        .match(/../g)
        ?.slice(0, 2)
        .map((hex) => Number.parseInt(hex, 16))
        .join('.')}`,
  }
}
