import { fixCluster } from '../../commands/repair/fix.ts'
import type { FlagsOf } from '../flags/commands.ts'
import { selectionOf, sessionConfigOf } from '../flags/session-config.ts'
import type { Host } from '../host.ts'
import { fixText } from '../output/repairs.ts'

export async function run(host: Host, flags: FlagsOf<'fix'>): Promise<number> {
  const { dryRun, enableServerSide, syncApplications, argocdApplication, syncTimeout } = flags
  const result = await fixCluster(sessionConfigOf(host, flags), {
    selection: selectionOf(flags),
    manifestPaths: flags.manifests,
    stdin: host.stdin,
    lockTimeoutMs: flags.lockTimeout,
    dryRun,
    enableServerSide,
    syncApplications,
    argocdApplication,
    syncTimeout,
  })
  host.terminal.result(result, (paint) => fixText(result, paint))

  const outcomes = [...result.objects, ...result.applications].map(({ outcome }) => outcome)
  if (!result.complete || outcomes.includes('failed')) return 1
  if (!outcomes.includes('blocked')) return 0
  return dryRun ? 2 : 1
}
