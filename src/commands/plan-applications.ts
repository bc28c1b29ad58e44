import { emptyOutline, type RunResult } from '../deploy/report/report.ts'
import { reportOf } from '../deploy/report/run-report.ts'
import { liveCluster, previewMode } from '../plan/cluster.ts'
import { isBlocker } from '../plan/model/finding.ts'
import { readProjectDeclarations } from '../plan/modules/project-file.ts'
import { plan, requirePlan } from '../plan/plan.ts'
import { applicationFilesSource, readApplicationFiles } from '../plan/sources/argocd/files.ts'
import type { SessionConfig } from '../state/session.ts'
import { connect } from './connect.ts'
import { readClusterIdentity } from './reviewed-run.ts'
import type { UpgradeOptions } from './upgrade/start.ts'

/** `plan --application`: what Argo CD will do once these Applications are applied. It needs no helmfile and no ledger. */
export async function planApplications(
  config: SessionConfig,
  { paths, stdin }: { paths: string[]; stdin: NodeJS.ReadableStream | undefined },
  options: Pick<UpgradeOptions, 'accepted' | 'failOn' | 'withValues' | 'readOnly' | 'skipPreview'>,
): Promise<RunResult> {
  const { accepted, failOn, withValues } = options
  const applications = await readApplicationFiles(paths, stdin)
  const ofProject = await readProjectDeclarations(config.helmfile, config.env)
  const session = await connect(config)
  const cluster = await readClusterIdentity(session.kube)
  const request = {
    depth: 'full' as const,
    preview: previewMode(options),
    ofProject,
    waivers: accepted,
    failOn,
  }
  const own = requirePlan(
    await plan(liveCluster(session), applicationFilesSource(session, applications), request),
  )
  const outline = emptyOutline('plan', own.findings.some(isBlocker) ? 'blocked' : 'planned')
  return reportOf(
    [
      { type: 'surveyed', cluster },
      { type: 'planned', plan: own },
    ],
    outline,
    { ...session, dryRun: true, withValues },
  )
}
