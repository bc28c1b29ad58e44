import { up } from '../../commands/upgrade/start.ts'
import { ShipstepError } from '../../util/errors.ts'
import { conclude } from '../conclude.ts'
import type { FlagsOf } from '../flags/commands.ts'
import { upgradeOptionsOf } from '../flags/run-options.ts'
import { sessionConfigOf } from '../flags/session-config.ts'
import type { Host } from '../host.ts'

export async function run(host: Host, flags: FlagsOf<'up'>): Promise<number> {
  // commander refuses these together only on the command line, and not if a variable gives one of them.
  if (flags.orSync && (flags.phase || !flags.sync))
    throw new ShipstepError(
      `--or-sync cannot go with ${flags.phase ? '--phase' : '--no-sync'}`,
      'Leave out one of them, or unset its SHIPSTEP_ variable.',
    )
  const result = await up(sessionConfigOf(host, flags), upgradeOptionsOf(host, flags), {
    orSync: flags.orSync,
  })
  return conclude(host, flags, result)
}
