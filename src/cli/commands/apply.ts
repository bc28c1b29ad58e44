import { syncReleases } from '../../commands/upgrade/start.ts'
import { conclude } from '../conclude.ts'
import type { FlagsOf } from '../flags/commands.ts'
import { upgradeOptionsOf } from '../flags/run-options.ts'
import { sessionConfigOf } from '../flags/session-config.ts'
import type { Host } from '../host.ts'

export async function run(host: Host, flags: FlagsOf<'apply'>): Promise<number> {
  // --concurrency also limits the releases here, since that is what it means to `helmfile apply`.
  const config = sessionConfigOf(host, {
    ...flags,
    syncConcurrency: flags.syncConcurrency ?? flags.concurrency,
  })
  return conclude(host, flags, await syncReleases(config, upgradeOptionsOf(host, flags), 'apply'))
}
