import { pendingUpgrades } from '../../commands/pending-work.ts'
import { readRun, readStatus } from '../../commands/status.ts'
import { loadModules } from '../../plan/modules/load.ts'
import { connect } from '../connect.ts'
import type { Host } from '../host.ts'
import { recordText, statusText } from '../output/status.ts'
import type { SessionFlags } from '../session-flags.ts'

export async function run(
  host: Host,
  flags: SessionFlags & { upgrades?: string },
  [runId]: string[],
): Promise<number> {
  if (runId !== undefined) {
    const record = await readRun(await connect(host, flags), runId)
    host.terminal.result(record, (paint) => recordText(record, paint))
    return 0
  }
  const modules = await loadModules(flags.upgrades, host.signal)
  const status = await readStatus(await connect(host, flags), modules)
  for (const { file, message } of pendingUpgrades(modules.strays, status.version ?? '0.0.0'))
    host.terminal.warn(`${file}: ${message}.`)
  host.terminal.result(status, (paint) => statusText(status, Date.now(), paint))
  return 0
}
