import { scanCluster } from '../../commands/repair/scan.ts'
import type { FlagsOf } from '../flags/commands.ts'
import { selectionOf, sessionConfigOf } from '../flags/session-config.ts'
import type { Host } from '../host.ts'
import { scanText } from '../output/scan.ts'

export async function run(host: Host, flags: FlagsOf<'scan'>): Promise<number> {
  const result = await scanCluster(sessionConfigOf(host, flags), selectionOf(flags))
  const { objects, stuckApplications, complete } = result
  host.terminal.result(result, (paint) => scanText(result, paint))
  if (!complete) return 1
  return objects.length + stuckApplications.length > 0 ? 2 : 0
}
