import { unlessForbidden } from '../clients/kube/api-error.ts'
import type { KubeClient } from '../clients/kube/client.ts'
import type { PinnedContext } from '../clients/kube/kubeconfig.ts'
import type { ClusterIdentity } from '../deploy/report/report.ts'
import { NAMESPACES } from '../objects/kinds.ts'
import { type Finding, planChanged } from '../plan/model/finding.ts'
import type { ReviewedPlan } from '../plan/review/plan-file.ts'
import { listOf } from '../util/text.ts'
import type { PendingWork } from './pending-work.ts'

// Blocks a run that differs from the one for which the plan was reviewed: in its command, versions or steps.

export function checkReviewedRun(
  reviewed: ReviewedPlan,
  { command, from, to, pre, post, sync, isUpToDate }: PendingWork,
  context: PinnedContext,
): Finding[] {
  if (reviewed.command !== command) {
    const finding = planChanged(`The plan was made for \`${reviewed.command}\`, and this is \`${command}\``)
    const lackedFrom = command === 'up' && reviewed.from === null
    return [lackedFrom ? { ...finding, fix: 'Make a new plan with --from, and have it reviewed.' } : finding]
  }
  const journey = (from: string | null, to: string | null): string =>
    from === to ? `at ${to ?? 'no version'}` : `from ${from} to ${to}`
  if (reviewed.to !== to || (reviewed.from !== from && !isUpToDate))
    return [
      planChanged(
        `The plan was made ${journey(reviewed.from, reviewed.to)}, and this run is ${journey(from, to)}`,
      ),
    ]
  // With nothing to do, the cluster's uid is never read, so only its address can be compared.
  if (isUpToDate)
    return checkReviewedCluster(reviewed, {
      context: context.name,
      server: context.cluster.server,
      uid: null,
    })
  const known = reviewed.steps.map(({ key }) => key)
  const steps = [...pre, ...post].map(({ key }) => key).filter((key) => !known.includes(key))
  return [
    ...(steps.length > 0 ? [planChanged(`The plan lacks the step ${listOf(steps)}`)] : []),
    ...(sync && !reviewed.sync ? [planChanged('The plan has no sync')] : []),
  ]
}

/** Blocks a plan that was made for another cluster. It compares uids if it can, since addresses change and are reused. */
export function checkReviewedCluster({ cluster }: ReviewedPlan, here: ClusterIdentity): Finding[] {
  const isSame = cluster.uid && here.uid ? cluster.uid === here.uid : cluster.server === here.server
  return isSame
    ? []
    : [planChanged(`The plan was made for another cluster, ${cluster.context} (${cluster.server})`)]
}

export async function readClusterIdentity(kube: KubeClient): Promise<ClusterIdentity> {
  const system = await unlessForbidden(kube.getMetadata(NAMESPACES, { name: 'kube-system' }))
  return { context: kube.context.name, server: kube.context.cluster.server, uid: system?.uid ?? null }
}
