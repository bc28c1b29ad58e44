import { emptyOutline, type RunResult } from '../deploy/report.ts'
import { ReportBuilder } from '../deploy/report-builder.ts'
import type { RunOptions } from '../deploy/run.ts'
import type { LocatedManifest } from '../objects/manifests/parse.ts'
import { liveCluster } from '../plan/cluster.ts'
import { type PlanRequest, plan } from '../plan/plan.ts'
import { isBlocker } from '../plan/rules/finding.ts'
import { applicationFilesSource } from '../plan/sources/argocd/files.ts'
import type { Session } from '../state/session.ts'
import { identifyCluster } from './reviewed-run.ts'

/** `plan --application`: what Argo CD will do once these Applications are applied. It needs no helmfile and no ledger. */
export async function planApplications(
  session: Session,
  applications: LocatedManifest[],
  {
    accepted: waivers,
    withValues,
    ...options
  }: Pick<RunOptions, 'accepted' | 'withValues'> &
    Pick<PlanRequest, 'readOnly' | 'skipPreview' | 'ofProject'>,
): Promise<RunResult> {
  const report = new ReportBuilder(session.secrets)
  report.cluster = await identifyCluster(session.kube)
  const source = applicationFilesSource(session, applications)
  report.plan = await plan(liveCluster(session), source, { ...options, depth: 'whole', waivers })
  const outcome = report.findings.some(isBlocker) ? 'blocked' : 'planned'
  return report.result(emptyOutline('plan'), outcome, null, { dryRun: true, withValues })
}
