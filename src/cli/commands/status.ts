import { loadModules } from '../../modules/load.ts'
import { statusText } from '../../report/status.ts'
import { readStatus } from '../../run/status.ts'
import { connect, type SessionFlags } from '../connect.ts'
import type { Host } from '../host.ts'

export async function run(host: Host, flags: SessionFlags & { upgrades?: string }): Promise<number> {
  const upgrades = (await loadModules(flags.upgrades, host.signal)).upgrades
  const status = await readStatus(await connect(host, flags), upgrades)
  host.terminal.result(status, (paint) => statusText(status, Date.now(), paint))
  return 0
}
