import pLimit from 'p-limit'
import { hasStatus } from '../../../clients/kube/api-error.ts'
import type { Discovery } from '../../../clients/kube/discovery.ts'
import { isHook } from '../../../objects/manifests/shape.ts'
import { liveCluster } from '../../../plan/cluster.ts'
import type { Finding } from '../../../plan/model/finding.ts'
import type { Unit } from '../../../plan/model/unit.ts'
import { plan } from '../../../plan/plan.ts'
import { checkPermissions } from '../../../plan/preflight.ts'
import type { AppliedManifest } from '../../../plan/rules/manifest/support/rule.ts'
import { PlainApplier } from '../../../plan/sources/manifests/applier.ts'
import { type Bundle, manifestsSource } from '../../../plan/sources/manifests/source.ts'
import type { Session } from '../../../state/session.ts'

/** Returns what a plan of these objects finds in the live cluster. It writes nothing. */
export async function readLiveFindings(session: Session, subjects: AppliedManifest[]): Promise<Finding[]> {
  const judge = (some: AppliedManifest[]): Promise<Finding[]> =>
    planManifests(session, some, () => ['namespaces'])
  const all = subjects.filter(({ manifest }) => !isHook(manifest.metadata))
  try {
    return await judge(all)
  } catch (error) {
    if (!hasStatus(error, 403)) throw error
    const discovery = await session.kube.discover()
    const obstacles = await pLimit(session.readConcurrency).map(all, (it) =>
      checkObjectPermissions(session, discovery, it),
    )
    if (obstacles.flat().length === 0) throw error
    return [...obstacles.flat(), ...(await judge(all.filter((_, index) => obstacles[index]?.length === 0)))]
  }
}

async function checkObjectPermissions(
  session: Session,
  discovery: Discovery,
  { id, source }: AppliedManifest,
): Promise<Finding[]> {
  const resource = discovery.find(source.manifest)
  if (!resource) return []
  const namespace = resource.namespaced ? id.namespace || 'default' : undefined
  const findings = await checkPermissions(session, [
    { verbs: ['get', 'create', 'patch'], resource, namespace },
  ])
  return findings.map((finding) => ({ ...finding, object: id, file: source.file, line: source.line }))
}

/**
 * Plans these objects against the session's cluster. `mayBeProvided` says what the real target may have that this
 * cluster lacks.
 */
export async function planManifests(
  session: Session,
  subjects: AppliedManifest[],
  mayBeProvided: (subject: AppliedManifest, discovery: Discovery) => Unit['mayBeProvided'],
): Promise<Finding[]> {
  const discovery = await session.kube.discover()
  const bundles = new Map<string, Bundle>()
  for (const subject of subjects) {
    const { source, manifest, mode, delivery } = subject
    // Only `kubectl apply --server-side` stops at a conflict.
    const applyOptions = {
      isServerSide: mode === 'server-side',
      forcesConflicts: delivery.applier !== 'kubectl-ssa',
    }
    // An object may refer to others that are in files which were not given.
    const appliedBy = {
      applier: new PlainApplier(applyOptions),
      mayBeProvided: [...mayBeProvided(subject, discovery), 'objects' as const],
    }
    const key = JSON.stringify([applyOptions, appliedBy.mayBeProvided])
    const bundle: Bundle = bundles.get(key) ?? { name: '', namespace: 'default', objects: [], appliedBy }
    bundle.objects.push({ ...source, manifest, origin: 'template' })
    bundles.set(key, bundle)
  }
  const source = manifestsSource([...bundles.values()], { discovery })
  return (await plan(liveCluster(session), source, { depth: 'full' })).findings
}
