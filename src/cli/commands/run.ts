import { runModule } from '../../commands/upgrade/start.ts'
import { parseVersion } from '../../plan/modules/versions.ts'
import { conclude } from '../conclude.ts'
import type { FlagsOf } from '../flags/commands.ts'
import { upgradeOptionsOf } from '../flags/run-options.ts'
import { sessionConfigOf } from '../flags/session-config.ts'
import type { Host } from '../host.ts'

export async function run(host: Host, flags: FlagsOf<'run'>, [version = '']: string[]): Promise<number> {
  const result = await runModule(
    sessionConfigOf(host, flags),
    upgradeOptionsOf(host, flags),
    parseVersion(version),
  )
  return conclude(host, flags, result)
}
