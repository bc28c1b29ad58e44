import { pendingUpgrades } from '../../commands/pending-work.ts'
import { readStatus } from '../../commands/status.ts'
import { loadModules } from '../../modules/load.ts'
import { statusText } from '../../report/status.ts'
import { connect } from '../connect.ts'
import type { Host } from '../host.ts'
import type { SessionFlags } from '../session-flags.ts'

export async function run(host: Host, flags: SessionFlags & { upgrades?: string }): Promise<number> {
  const modules = await loadModules(flags.upgrades, host.signal)
  const status = await readStatus(await connect(host, flags), modules)
  for (const { file, message } of pendingUpgrades(modules.strays, status.version ?? '0.0.0'))
    host.terminal.warn(`${file}: ${message}.`)
  host.terminal.result(status, (paint) => statusText(status, Date.now(), paint))
  return 0
}
