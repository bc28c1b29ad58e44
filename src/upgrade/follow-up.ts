import { explain } from '../errors.ts'
import { hasFailed, type RepairResult } from '../repair/repair.ts'
import type { Session } from './session.ts'
import { argoCdTool } from './toolkit/argocd.ts'

export interface FollowUpOptions {
  enableServerSide?: boolean
  syncApplications?: boolean
  syncTimeout: number
}

export interface FollowUp {
  application: string
  outcome: 'done' | 'planned' | 'blocked' | 'failed'
  note: string
}

/** Does what else it takes to free the Applications whose objects `fix` has repaired. */
export async function followUp(
  session: Session,
  objects: RepairResult[],
  options: FollowUpOptions,
): Promise<FollowUp[]> {
  if (!options.enableServerSide && !options.syncApplications) return []
  const applicationsOf = (some: RepairResult[]): string[] =>
    some.flatMap(({ applications }) => applications.map(({ namespace, name }) => `${namespace}/${name}`))
  const unfinished = applicationsOf(objects.filter(hasFailed))
  const repaired = applicationsOf(
    objects.filter(({ outcome }) => outcome === 'repaired' || outcome === 'planned'),
  )
  const followUps: FollowUp[] = []
  for (const application of new Set(repaired)) {
    const verdict = unfinished.includes(application)
      ? { outcome: 'blocked' as const, note: 'Left alone, since not all its objects were repaired.' }
      : await free(session, application, options).catch((error: unknown) => ({
          outcome: 'failed' as const,
          note: explain(error),
        }))
    followUps.push({ application, ...verdict })
  }
  return followUps
}

async function free(
  session: Session,
  application: string,
  options: FollowUpOptions,
): Promise<Omit<FollowUp, 'application'>> {
  const { enableServerSide, syncApplications, syncTimeout } = options
  const argocd = argoCdTool(session)
  const serverSide = enableServerSide ? await argocd.enableServerSideApply(application) : undefined
  if (serverSide?.enabled === false)
    return { outcome: 'blocked', note: `A parent would revert the change. ${serverSide.gitChange}` }
  const note = [enableServerSide && 'turn on ServerSideApply=true', syncApplications && 'sync']
    .filter(Boolean)
    .join(', ')
  if (!session.backups) return { outcome: 'planned', note }
  if (syncApplications) await argocd.sync(application, { timeout: `${syncTimeout}ms` })
  return { outcome: 'done', note }
}
