import type { Unit } from '../../changes/unit.ts'
import type { Discovery } from '../../kube/discovery.ts'
import { isHook } from '../../manifests/shape.ts'
import { liveCluster } from '../../plan/cluster.ts'
import { plan } from '../../plan/plan.ts'
import type { Finding } from '../../rules/finding.ts'
import type { Subject } from '../../rules/manifest/support/subject.ts'
import type { Session } from '../../session/session.ts'
import type { Bundle } from '../../sources/manifests.ts'
import { manifestsSource } from '../../sources/manifests.ts'
import { PlainApplier } from '../../sources/plain-applier.ts'

/** What a plan finds in the real cluster, for each object. It writes nothing. */
export function liveFindings(session: Session, subjects: Subject[]): Promise<Finding[]> {
  return findingsOn(
    session,
    subjects.filter(({ manifest }) => !isHook(manifest.metadata)),
    () => ['namespaces'],
  )
}

/** `mayBeGiven` says what the cluster that is meant may have for an object, beyond this one. */
export async function findingsOn(
  session: Session,
  subjects: Subject[],
  mayBeGiven: (subject: Subject, discovery: Discovery) => Unit['mayBeGiven'],
): Promise<Finding[]> {
  const discovery = await session.kube.discover()
  const bundles = new Map<string, Bundle>()
  for (const subject of subjects) {
    const { source, manifest, mode, delivery } = subject
    // Only `kubectl apply --server-side` stops at a conflict.
    const ways = { isServerSide: mode === 'server-side', forcesConflicts: delivery.applier !== 'kubectl-ssa' }
    const appliedBy = { applier: new PlainApplier(ways), mayBeGiven: mayBeGiven(subject, discovery) }
    const key = JSON.stringify([ways, appliedBy.mayBeGiven])
    const bundle: Bundle = bundles.get(key) ?? { name: '', namespace: 'default', objects: [], appliedBy }
    bundle.objects.push({ ...source, manifest, origin: 'template' })
    bundles.set(key, bundle)
  }
  const source = manifestsSource([...bundles.values()], { discovery })
  return (await plan(liveCluster(session), source, { depth: 'whole' })).findings
}
