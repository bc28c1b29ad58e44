import pLimit from 'p-limit'
import { type Revision, readHistory, recordStorage } from '../clients/helm/records.ts'
import { releaseId } from '../objects/helm-metadata.ts'
import { type NamespacedName, namespacedName } from '../objects/object.ts'
import type { Session } from '../state/session.ts'
import type { Health } from './health.ts'
import type { Assessment, HealthSnapshot } from './snapshot.ts'

/**
 * Adds an unhealthy entry for each release that Helm does not have as deployed, since one with no objects would
 * otherwise pass.
 */
export async function readUndeployed(
  { kube, env, readConcurrency }: Session,
  releases: NamespacedName[],
  seen: HealthSnapshot,
): Promise<HealthSnapshot> {
  const undeployed = await pLimit(readConcurrency).map(releases, async (release) =>
    assessRevision(release, (await readHistory(kube, recordStorage(env), release))?.latest),
  )
  return { ...seen, assessments: [...undeployed.flat(), ...seen.assessments] }
}

function assessRevision(release: NamespacedName, latest: Revision | undefined): Assessment[] {
  if (latest?.status === 'deployed') return []
  const summary = latest
    ? `its newest revision, ${latest.number}, is ${latest.status}`
    : 'it is not installed'
  const health: Health = latest?.status.startsWith('pending-')
    ? { status: 'progressing', summary }
    : { status: 'failed', summary, faults: [{ source: '', toleranceMs: 0 }] }
  return [
    { release: namespacedName(release), id: releaseId(release), role: 'template', health, restarts: [] },
  ]
}
