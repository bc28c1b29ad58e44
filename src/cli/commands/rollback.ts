import { startRollback } from '../../commands/rollback/rollback.ts'
import { conclude } from '../conclude.ts'
import type { FlagsOf } from '../flags/commands.ts'
import { runOptionsOf } from '../flags/run-options.ts'
import { sessionConfigOf } from '../flags/session-config.ts'
import type { Host } from '../host.ts'

export async function run(host: Host, flags: FlagsOf<'rollback'>, [runId]: string[]): Promise<number> {
  const options = { ...runOptionsOf(host, flags), runId, mayWait: flags.wait }
  return conclude(host, flags, await startRollback(sessionConfigOf(host, flags), options))
}
