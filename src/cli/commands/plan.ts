import { planApplications } from '../../commands/plan-applications.ts'
import { upOrSync } from '../../commands/upgrade/start.ts'
import type { RunReport } from '../../deploy/report/report.ts'
import { conclude } from '../conclude.ts'
import type { FlagsOf } from '../flags/commands.ts'
import { upgradeOptionsOf } from '../flags/run-options.ts'
import { sessionConfigOf } from '../flags/session-config.ts'
import type { Host } from '../host.ts'

const HAS_CHANGES = 4

export async function run(host: Host, flags: FlagsOf<'plan'>): Promise<number> {
  const config = sessionConfigOf(host, flags)
  const options = upgradeOptionsOf(host, { ...flags, dryRun: true })
  const paths = flags.application
  const result = await (paths.length > 0
    ? planApplications(config, { paths, stdin: paths.includes('-') ? host.stdin() : undefined }, options)
    : upOrSync(config, options, 'plan'))
  return (
    conclude(host, flags, result) || (flags.detailedExitcode && hasChanges(result.report) ? HAS_CHANGES : 0)
  )
}

function hasChanges({ command, changes, drift, releases }: RunReport): boolean {
  // `apply` upgrades a release only for a reason, such as a last sync that did not finish. `up` upgrades them all.
  const idle = command === 'sync' ? ['skip'] : ['upgrade', 'skip']
  return (
    changes.length > 0 ||
    drift.length > 0 ||
    releases.some((it) => !idle.includes(it.action) || it.fromChart !== it.toChart)
  )
}
