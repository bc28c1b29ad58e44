import { unlessForbidden } from '../clients/kube/api-error.ts'
import type { KubeClient } from '../clients/kube/client.ts'
import type { PinnedContext } from '../clients/kube/kubeconfig.ts'
import type { ClusterIdentity } from '../deploy/report.ts'
import { NAMESPACES } from '../objects/kinds.ts'
import type { ReviewedPlan } from '../plan/plan-file.ts'
import { type Finding, planChanged } from '../plan/rules/finding.ts'
import { listOf } from '../util/text.ts'
import type { PendingWork } from './pending-work.ts'

// Whether this is the run, and the cluster, for which a plan was reviewed.

export function otherRun(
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
  // With nothing to do there is no pre-flight, which would have compared more than the address.
  if (isUpToDate)
    return otherCluster(reviewed, { context: context.name, server: context.cluster.server, uid: null })
  const known = reviewed.steps.map(({ key }) => key)
  const steps = [...pre, ...post].map(({ key }) => key).filter((key) => !known.includes(key))
  return [
    ...(steps.length > 0 ? [planChanged(`The plan lacks the step ${listOf(steps)}`)] : []),
    ...(sync && !reviewed.sync ? [planChanged('The plan has no sync')] : []),
  ]
}

/** One cluster may have several addresses, and one address may lead to another cluster tomorrow. */
export function otherCluster({ cluster }: ReviewedPlan, here: ClusterIdentity): Finding[] {
  const isSame = cluster.uid && here.uid ? cluster.uid === here.uid : cluster.server === here.server
  return isSame
    ? []
    : [planChanged(`The plan was made for another cluster, ${cluster.context} (${cluster.server})`)]
}

export async function identifyCluster(kube: KubeClient): Promise<ClusterIdentity> {
  const system = await unlessForbidden(kube.getMetadata(NAMESPACES, { name: 'kube-system' }))
  return { context: kube.context.name, server: kube.context.cluster.server, uid: system?.uid ?? null }
}
