import { orApiError } from '../clients/kube/api-error.ts'
import type { Pod } from '../health/health.ts'
import { isUnready, kubectlOnPod } from '../health/kinds/pods.ts'
import { isGenerationObserved, type Workload } from '../health/kinds/rollout.ts'
import { isOutdated, ordinalOf, revisionOf } from '../health/kinds/stateful-set.ts'
import { HealthReader } from '../health/reader.ts'
import { PODS, STATEFUL_SETS } from '../objects/kinds.ts'
import { describeObject, type LiveObject } from '../objects/object.ts'
import { trueCondition } from '../objects/status.ts'
import { podReplacement, type StuckStatefulSet } from '../plan/sources/helm/rollback/stuck-pods.ts'
import { helmTimeoutOf } from '../plan/sources/helm/settings.ts'
import type { Session } from '../state/session.ts'
import { withTimestamp } from '../util/log.ts'
import { shellCommand } from '../util/text.ts'
import { awaitAll, sleep } from '../util/time.ts'
import type { RunContext } from './run.ts'

const PAUSE_MS = 500
// For the controller to see the old template.
const CONTROLLER_MS = 10_000

/**
 * Deletes each Pod that is stuck unready at an abandoned revision, one at a time. It starts while `helm` is at work,
 * which may be waiting for just that.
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
  await awaitAll(sets.map((set) => replaceIn(run, set, sinceHelm)))
}

async function replaceIn(
  { session, report }: RunContext,
  set: StuckStatefulSet,
  sinceHelm: () => number,
): Promise<void> {
  const { kube, log, signal } = session
  const reader = new HealthReader(kube, await kube.discover())
  let deleted: Pod | undefined
  for (; ; await sleep(PAUSE_MS, signal())) {
    const waited = sinceHelm()
    const live = await kube.get<LiveObject & Workload>(STATEFUL_SETS, set.id)
    if (!live || !isGenerationObserved(live) || set.revisions.includes(live.status?.updateRevision ?? '')) {
      if (waited < CONTROLLER_MS) continue
      return
    }
    const pods = await reader.readPods(live)
    if (!pods) return log.warn(mayNotList(session, set))
    // The controller creates no Pod while one with a lower ordinal is unready.
    const stuck = pods
      .filter(
        (pod) => isUnready(pod) && isOutdated(live, pod) && set.revisions.includes(revisionOf(pod) ?? ''),
      )
      .sort((one, other) => ordinalOf(one) - ordinalOf(other))
    const [next] = stuck
    if (!next && waited >= 0) return
    if (!next) continue
    if (deleted && !isReplaced(deleted, pods)) {
      if (waited < helmTimeoutOf(set.release.settings)) continue
      return log.warn(
        `The new Pod ${deleted.metadata.name} is not ready, so no other is replaced. ${byHand(session, stuck)}`,
      )
    }
    log.info(
      withTimestamp(
        `Deleting Pod ${set.id.namespace}/${next.metadata.name}, which is stuck at the abandoned revision`,
      ),
    )
    const reply = await orApiError(kube.delete(PODS, next.metadata, { uid: next.metadata.uid }))
    // Another Pod has its name by now.
    if (reply === false || (reply !== true && reply.status === 409)) continue
    if (reply !== true)
      return log.warn(`It could not be deleted: ${reply.message}\n${byHand(session, stuck)}`)
    report.addChanges([podReplacement(set, next)])
    deleted = next
  }
}

function isReplaced({ metadata: { name, uid } }: Pod, pods: Pod[]): boolean {
  return pods.some(
    (pod) => pod.metadata.name === name && pod.metadata.uid !== uid && trueCondition(pod, 'Ready'),
  )
}

function byHand({ kubectl }: Session, stuck: Pod[]): string {
  const commands = stuck.map((pod) => `\n  ${kubectlOnPod(kubectl, pod, ['delete', 'pod'])}`)
  return `Run this, and let each new Pod become ready before the next:${commands.join('')}`
}

function mayNotList({ kubectl }: Session, { id }: StuckStatefulSet): string {
  const command = shellCommand([...kubectl, `--namespace=${id.namespace}`, 'delete', 'pod', `${id.name}-N`])
  return `This user may not list the Pods of ${describeObject(id)}. If one stays unready on the abandoned template, delete it:\n  ${command}`
}
