import { ReportBuilder } from '../deploy/report/builder.ts'
import { emptyOutline, type RunResult } from '../deploy/report/report.ts'
import type { RunOptions } from '../deploy/run.ts'
import type { LocatedManifest } from '../objects/manifests/parse.ts'
import { liveCluster } from '../plan/cluster.ts'
import { isBlocker } from '../plan/model/finding.ts'
import { type PlanRequest, plan, requirePlan } from '../plan/plan.ts'
import { applicationFilesSource } from '../plan/sources/argocd/files.ts'
import type { Session } from '../state/session.ts'
import { readClusterIdentity } from './reviewed-run.ts'

/** `plan --application`: what Argo CD will do once these Applications are applied. It needs no helmfile and no ledger. */
export async function planApplications(
  session: Session,
  applications: LocatedManifest[],
  {
    accepted: waivers,
    withValues,
    ...options
  }: Pick<RunOptions, 'accepted' | 'withValues'> & Pick<PlanRequest, 'preview' | 'ofProject'>,
): Promise<RunResult> {
  const report = new ReportBuilder(session.secrets)
  report.cluster = await readClusterIdentity(session.kube)
  const source = applicationFilesSource(session, applications)
  report.plan = requirePlan(await plan(liveCluster(session), source, { ...options, depth: 'whole', waivers }))
  const outcome = report.findings.some(isBlocker) ? 'blocked' : 'planned'
  return report.result(emptyOutline('plan'), outcome, null, { dryRun: true, withValues })
}
