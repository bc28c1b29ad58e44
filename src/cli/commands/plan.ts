import type { PendingWork } from '../../commands/pending-work.ts'
import { planApplications } from '../../commands/plan-applications.ts'
import type { RunResult } from '../../deploy/report/report.ts'
import { previewMode } from '../../plan/cluster.ts'
import { loadModules } from '../../plan/modules/load.ts'
import { readProjectDeclarations } from '../../plan/modules/project-file.ts'
import { readApplicationFiles } from '../../plan/sources/argocd/files.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import { connect } from '../connect.ts'
import type { Host } from '../host.ts'
import { helmfileOptionsOf } from '../session-flags.ts'
import { conclude, runOptionsOf, runUpgrade } from '../start-run.ts'
import { pendingForSync } from './sync.ts'
import { hasModulesToGoBy, pendingForUp, type UpFlags } from './up.ts'

const HAS_CHANGES = 4

interface PlanFlags extends UpFlags {
  detailedExitcode?: boolean
  application: string[]
}

export async function run(host: Host, flags: PlanFlags): Promise<number> {
  const result = await (flags.application.length > 0
    ? ofApplications(host, flags)
    : upOrSync(host, { ...flags, dryRun: true }, 'plan'))
  const { changes, drift, releases } = result.report
  const hasChanges =
    changes.length > 0 ||
    drift.length > 0 ||
    releases.some((it) => !['upgrade', 'skip'].includes(it.action) || it.fromChart !== it.toChart)
  return conclude(host, flags, result) || (flags.detailedExitcode && hasChanges ? HAS_CHANGES : 0)
}

async function ofApplications(host: Host, flags: PlanFlags): Promise<RunResult> {
  const { application: paths } = flags
  const { accepted, withValues } = runOptionsOf(host, flags)
  const applications = await readApplicationFiles(paths, paths.includes('-') ? host.stdin() : undefined)
  const ofProject = await readProjectDeclarations(helmfileOptionsOf(flags), host.env)
  return planApplications(await connect(host, flags), applications, {
    accepted,
    ofProject,
    withValues,
    preview: previewMode(flags),
  })
}

/** What `up` would do or, with nothing pending or no version to start from, a sync: for a plan, that of `apply`. */
export async function upOrSync(host: Host, flags: UpFlags, command: 'plan' | 'rehearse'): Promise<RunResult> {
  const modules = await loadModules(flags.upgrades, host.signal)
  const [ofUp, ofSync] = [
    pendingForUp(host, flags, modules),
    pendingForSync(host, modules, { from: flags.from, isApply: command === 'plan' }),
  ]
  const pendingWork = (ledger: Ledger): PendingWork => {
    if (flags.phase || flags.sync === false) return ofUp(ledger)
    const up = hasModulesToGoBy(flags, modules, ledger) ? ofUp(ledger) : undefined
    return up && up.from !== up.to ? up : ofSync(ledger)
  }
  return runUpgrade(host, flags, { command, upgrades: modules.upgrades, pendingWork })
}
