import { ApiError, orApiError } from '../../clients/kube/api-error.ts'
import type { Pod } from '../../health/health.ts'
import { isUnready, kubectlOnPod } from '../../health/kinds/pods.ts'
import { isGenerationObserved, type Workload } from '../../health/kinds/rollout.ts'
import { isOutdated, ordinalOf, revisionOf } from '../../health/kinds/stateful-set.ts'
import { HealthReader } from '../../health/reader.ts'
import { PODS, STATEFUL_SETS } from '../../objects/kinds.ts'
import { describeObject, type LiveObject } from '../../objects/object.ts'
import { trueCondition } from '../../objects/status.ts'
import { podReplacement, type StuckStatefulSet } from '../../plan/sources/helm/rollback/stuck-pods.ts'
import { helmTimeoutOf } from '../../plan/sources/helm/settings.ts'
import type { Session } from '../../state/session.ts'
import { withTimestamp } from '../../util/log.ts'
import { shellCommand } from '../../util/text.ts'
import { awaitAll, sleep } from '../../util/time.ts'
import type { RunContext } from '../context.ts'

const PAUSE_MS = 500
// How long after Helm the StatefulSet's controller may take to see the old template.
const CONTROLLER_MS = 10_000

/**
 * Deletes each Pod that is stuck unready at an abandoned revision, one at a time. It starts while `helm` still runs,
 * since Helm may be waiting for exactly that.
 */
export async function replaceStuckPods(
  run: RunContext,
  sets: StuckStatefulSet[],
  helm?: Promise<unknown>,
): Promise<void> {
  let helmEndedAt: number | undefined
  void Promise.allSettled([helm]).then(() => {
    helmEndedAt = performance.now()
  })
  const sinceHelm = (): number => (helmEndedAt === undefined ? -1 : performance.now() - helmEndedAt)
  await awaitAll(sets.map((set) => replaceStuckPodsOf(run, set, sinceHelm)))
}

/** `sinceHelm` gives the milliseconds since Helm ended, or -1 while it runs. */
async function replaceStuckPodsOf(
  run: RunContext,
  set: StuckStatefulSet,
  sinceHelm: () => number,
): Promise<void> {
  const { kube, log, signal } = run.session
  const reader = new HealthReader(run.session, await kube.discover())
  let deleted: Pod | undefined

  const giveUp = (warning: string): 'stop' => {
    log.warn(warning)
    return 'stop'
  }
  const awaitReplacement = ({ metadata }: Pod, waited: number, advice: string): 'wait' | 'stop' =>
    waited < helmTimeoutOf(set.release.settings)
      ? 'wait'
      : giveUp(`The new Pod ${metadata.name} is not ready, so no other is replaced. ${advice}`)
  const deleteNext = async (pod: Pod, advice: string): Promise<'wait' | 'stop'> => {
    const result = await deleteStuckPod(run, set, pod)
    if (result instanceof ApiError) return giveUp(`It could not be deleted: ${result.message}\n${advice}`)
    if (result) deleted = pod
    return 'wait'
  }
  const poll = async (): Promise<'wait' | 'stop'> => {
    const waited = sinceHelm()
    const live = await kube.get<LiveObject & Workload>(STATEFUL_SETS, set.id)
    if (!hasOldTemplate(live, set)) return waitUntil(waited, CONTROLLER_MS)
    const pods = await reader.readPods(live)
    if (!pods) return giveUp(forbiddenPodsWarning(run.session, set))

    const stuck = stuckPods(live, pods, set)
    const [next] = stuck
    if (!next) return waitUntil(waited, 0)
    const advice = manualDeletionAdvice(run.session, stuck)
    return deleted && !isReplaced(deleted, pods)
      ? awaitReplacement(deleted, waited, advice)
      : deleteNext(next, advice)
  }
  while ((await poll()) === 'wait') await sleep(PAUSE_MS, signal())
}

/** Whether the controller has seen the template that the rollback goes back to. */
function hasOldTemplate<T extends Workload>(live: T | undefined, { revisions }: StuckStatefulSet): live is T {
  return (
    live !== undefined && isGenerationObserved(live) && !revisions.includes(live.status?.updateRevision ?? '')
  )
}

/** The lowest ordinal comes first, since the controller creates no Pod while a lower one is unready. */
function stuckPods(live: Workload, pods: Pod[], { revisions }: StuckStatefulSet): Pod[] {
  return pods
    .filter((pod) => isUnready(pod) && isOutdated(live, pod) && revisions.includes(revisionOf(pod) ?? ''))
    .sort((one, other) => ordinalOf(one) - ordinalOf(other))
}

/** Returns false if the Pod has gone by itself, or another has taken its name. */
async function deleteStuckPod(
  { session, journal }: RunContext,
  set: StuckStatefulSet,
  pod: Pod,
): Promise<boolean | ApiError> {
  const { name, uid } = pod.metadata
  session.log.info(
    withTimestamp(`Deleting Pod ${set.id.namespace}/${name}, which is stuck at the abandoned revision`),
  )
  const result = await orApiError(session.kube.delete(PODS, pod.metadata, { uid }))
  if (result === true) journal.note({ type: 'changed', changes: [podReplacement(set, pod)] })
  return result instanceof ApiError && result.status === 409 ? false : result
}

function isReplaced({ metadata: { name, uid } }: Pod, pods: Pod[]): boolean {
  return pods.some(
    (pod) => pod.metadata.name === name && pod.metadata.uid !== uid && trueCondition(pod, 'Ready'),
  )
}

function manualDeletionAdvice({ kubectl }: Session, stuck: Pod[]): string {
  const commands = stuck.map((pod) => `\n  ${kubectlOnPod(kubectl, pod, ['delete', 'pod'])}`)
  return `Run this, and let each new Pod become ready before the next:${commands.join('')}`
}

function forbiddenPodsWarning({ kubectl }: Session, { id }: StuckStatefulSet): string {
  const command = shellCommand([...kubectl, `--namespace=${id.namespace}`, 'delete', 'pod', `${id.name}-N`])
  return `This user may not list the Pods of ${describeObject(id)}. If one stays unready on the abandoned template, delete it:\n  ${command}`
}

function waitUntil(waitedMs: number, limitMs: number): 'wait' | 'stop' {
  return waitedMs < limitMs ? 'wait' : 'stop'
}
