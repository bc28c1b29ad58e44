import pLimit from 'p-limit'
import { type Revision, readHistory, recordStorage } from '../clients/helm/records.ts'
import { type NamespacedName, namespacedName } from '../objects/object.ts'
import { releaseId } from '../plan/rules/finding.ts'
import type { Session } from '../state/session/session.ts'
import type { Health } from './health.ts'
import type { Assessment, Look } from './look.ts'

/** Adds the releases that Helm does not have as deployed. With no object to judge, they would otherwise pass. */
export async function withUndeployed(
  { kube, env, concurrency }: Session,
  releases: NamespacedName[],
  seen: Look,
): Promise<Look> {
  const undeployed = await pLimit(concurrency).map(releases, async (release) =>
    ofRecord(release, (await readHistory(kube, recordStorage(env), release))?.latest),
  )
  return { ...seen, assessments: [...undeployed.flat(), ...seen.assessments] }
}

function ofRecord(release: NamespacedName, latest: Revision | undefined): Assessment[] {
  if (latest?.status === 'deployed') return []
  const summary = latest
    ? `its newest revision, ${latest.number}, is ${latest.status}`
    : 'it is not installed'
  const health: Health = latest?.status.startsWith('pending-')
    ? { status: 'progressing', summary }
    : { status: 'failed', summary, faults: [{ source: '', patienceMs: 0 }] }
  return [
    { release: namespacedName(release), id: releaseId(release), role: 'template', health, restarts: [] },
  ]
}
