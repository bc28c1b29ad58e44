import { restoreRun } from '../../commands/repair/restore.ts'
import type { FlagsOf } from '../flags/commands.ts'
import { sessionConfigOf } from '../flags/session-config.ts'
import type { Host } from '../host.ts'
import { restoreText } from '../output/repairs.ts'

export async function run(host: Host, flags: FlagsOf<'restore'>, [runId = '']: string[]): Promise<number> {
  const { dryRun } = flags
  const report = await restoreRun(sessionConfigOf(host, flags), runId, {
    dryRun,
    lockTimeoutMs: flags.lockTimeout,
  })
  host.terminal.result({ runId, dryRun, ...report }, (paint) => restoreText(report, dryRun, paint))

  const outcomes = report.objects.map(({ outcome }) => outcome)
  if (report.gaps.length > 0 || outcomes.includes('failed')) return 1
  if (!outcomes.includes('refused')) return 0
  return dryRun ? 2 : 1
}
