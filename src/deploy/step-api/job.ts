import type { KubeClient } from '../../clients/kube/client.ts'
import { listAll } from '../../clients/kube/pages.ts'
import { type Address, subresourcePath } from '../../clients/kube/resource.ts'
import type { Pod } from '../../health/health.ts'
import { brokenContainerOf } from '../../health/kinds/containers.ts'
import { STEP_MANAGER } from '../../objects/fields/managers.ts'
import { isKind, JOBS, PODS } from '../../objects/kinds.ts'
import type { LiveObject, Manifest } from '../../objects/object.ts'
import { listAt } from '../../objects/value-at.ts'
import type { Session } from '../../state/session.ts'
import { errorMessage, ShipstepError, TimedOutError } from '../../util/errors.ts'
import { poll } from '../../util/time.ts'
import { formatDuration } from '../../util/units.ts'
import { deleteObject } from './workloads.ts'
import { type CallTarget, describeTarget } from './writes.ts'

const LOG_LINES = 30

interface Ending {
  type: 'Complete' | 'Failed'
  status: string
  message?: string
}

/** Runs a Job to its end. A running Job of that name is taken for an earlier attempt, and is waited for instead. */
export async function runJob(session: Session, target: CallTarget, manifest: Manifest): Promise<void> {
  const { kube, log, signal } = session
  const { resource, address, timeoutMs, writes } = target
  if (!isKind(resource, JOBS))
    throw new ShipstepError(`${describeTarget(target)} is not a Job`, 'Use kube.apply and waitFor.')
  const earlier = await writes.read(resource, address)
  if (finalCondition(earlier)) await deleteObject(session, target, { wait: true })
  if (!earlier || finalCondition(earlier))
    await writes.write(
      resource,
      address,
      () => kube.apply(resource, manifest, { manager: STEP_MANAGER, dryRun: writes.dryRun }),
      manifest,
    )
  if (writes.dryRun) return

  log.info(`Waiting for ${describeTarget(target)} to finish`)
  const probe = async (): Promise<Ending | undefined> => {
    const job = await kube.get(resource, address)
    if (job) return finalCondition(job)
    throw new ShipstepError(
      `${describeTarget(target)} was deleted before its end was seen`,
      'Raise its ttlSecondsAfterFinished.',
    )
  }
  const ending = await poll(probe, { timeoutMs, signal: signal() })
  if (ending?.type === 'Complete') return
  const what = ending ? `failed: ${ending.message}` : `did not finish in ${formatDuration(timeoutMs)}`
  const lines = await readJobLog(kube, address).catch((error: unknown) => [
    `Its log cannot be read: ${errorMessage(error)}`,
  ])
  throw new (ending ? ShipstepError : TimedOutError)(
    [`${describeTarget(target)} ${what}`, ...lines].join('\n  '),
    'Fix the cause, and run this again.',
  )
}

function finalCondition(job: LiveObject | undefined): Ending | undefined {
  const conditions = listAt(job, ['status', 'conditions']) as Ending[]
  return conditions.find(({ type, status }) => /^(Complete|Failed)$/.test(type) && status === 'True')
}

/** Reads the end of the log of the Job's newest Pod, from the container that failed. */
async function readJobLog(kube: KubeClient, { namespace, name }: Address): Promise<string[]> {
  const pods = await listAll<LiveObject & Pod>(kube, PODS, { namespace, labelSelector: `job-name=${name}` })
  const pod = pods
    .sort((one, other) => one.metadata.creationTimestamp.localeCompare(other.metadata.creationTimestamp))
    .at(-1)
  if (!pod) return ['It has no Pod.']
  const container = brokenContainerOf(pod)?.name ?? pod.spec?.containers?.[0]?.name
  const query = { container, tailLines: String(LOG_LINES), limitBytes: '65536' }
  const text = await kube.send(
    { method: 'GET', path: subresourcePath(PODS, pod.metadata, 'log'), query, accept: '*/*' },
    (body) => body.text(),
  )
  return [`The log of Pod ${pod.metadata.name} ends:`, ...text.trimEnd().split('\n')]
}
