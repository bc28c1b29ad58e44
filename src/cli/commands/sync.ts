import { syncReleases } from '../../commands/upgrade/start.ts'
import { conclude } from '../conclude.ts'
import type { FlagsOf } from '../flags/commands.ts'
import { upgradeOptionsOf } from '../flags/run-options.ts'
import { sessionConfigOf } from '../flags/session-config.ts'
import type { Host } from '../host.ts'

export async function run(host: Host, flags: FlagsOf<'sync'>): Promise<number> {
  const result = await syncReleases(sessionConfigOf(host, flags), upgradeOptionsOf(host, flags), 'sync')
  return conclude(host, flags, result)
}
