import type { ArgoCd } from '../../plan/modules/step-context.ts'
import { hasFailed } from '../../repair/repair.ts'
import type { FixReport } from '../../repair/results.ts'
import { messageWithHint } from '../../util/errors.ts'

export interface FollowUpOptions {
  enableServerSide: boolean
  syncApplications: boolean
  /** Applications to act on even if this run repairs none of their objects. */
  argocdApplication: string[]
  syncTimeout: number
  dryRun: boolean
}

export interface FollowUp {
  application: string
  outcome: 'done' | 'planned' | 'blocked' | 'failed'
  note: string
}

type Tool = Pick<ArgoCd, 'enableServerSideApply' | 'sync'>

/** Turns on server-side apply for the Applications whose objects `fix` has repaired, and syncs them, as the flags ask. */
export async function followUp(
  argocd: Tool,
  { objects, complete }: FixReport,
  options: FollowUpOptions,
): Promise<FollowUp[]> {
  if (!options.enableServerSide && !options.syncApplications) return []
  const repaired = objects
    .filter(({ outcome }) => outcome === 'repaired' || outcome === 'planned')
    .flatMap(({ applications }) => applications.map(({ namespace, name }) => `${namespace}/${name}`))
  // Touch no Application after an incomplete repair, since a missed object may belong to any of them.
  const isUnfinished = !complete || objects.some(hasFailed)
  const followUps: FollowUp[] = []
  for (const application of new Set([...repaired, ...options.argocdApplication])) {
    const { outcome, note } = isUnfinished
      ? { outcome: 'blocked' as const, note: 'Left alone, since not every object was repaired.' }
      : await followUpOne(argocd, application, options).catch((error: unknown) => ({
          outcome: 'failed' as const,
          note: messageWithHint(error),
        }))
    const again =
      outcome === 'blocked' || outcome === 'failed'
        ? `\nNext time, add --argocd-application=${application}.`
        : ''
    followUps.push({ application, outcome, note: `${note}${again}` })
  }
  return followUps
}

async function followUpOne(
  argocd: Tool,
  application: string,
  options: FollowUpOptions,
): Promise<Omit<FollowUp, 'application'>> {
  const { enableServerSide, syncApplications, syncTimeout, dryRun } = options
  const serverSide = enableServerSide ? await argocd.enableServerSideApply(application) : undefined
  if (serverSide?.enabled === false)
    return { outcome: 'blocked', note: `A parent would revert the change. ${serverSide.gitChange}` }
  if (syncApplications) await argocd.sync(application, { timeout: `${syncTimeout}ms` })
  const note = [enableServerSide && 'turn on ServerSideApply=true', syncApplications && 'sync']
    .filter(Boolean)
    .join(', ')
  return { outcome: dryRun ? 'planned' : 'done', note }
}
