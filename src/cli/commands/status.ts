import { connect } from '../../commands/connect.ts'
import { readProjectStatus, readRun } from '../../commands/status.ts'
import type { FlagsOf } from '../flags/commands.ts'
import { sessionConfigOf } from '../flags/session-config.ts'
import type { Host } from '../host.ts'
import { recordText, statusText } from '../output/status.ts'

export async function run(host: Host, flags: FlagsOf<'status'>, [runId]: string[]): Promise<number> {
  const config = sessionConfigOf(host, flags)
  if (runId === undefined) {
    const status = await readProjectStatus(config, flags.upgrades)
    host.terminal.result(status, (paint) => statusText(status, Date.now(), paint))
  } else {
    const record = await readRun(await connect(config), runId)
    host.terminal.result(record, (paint) => recordText(record, paint))
  }
  return 0
}
