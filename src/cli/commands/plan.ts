import { loadModules } from '../../modules/load.ts'
import type { Agenda } from '../../run/agenda.ts'
import type { Ledger } from '../../state/ledger-format.ts'
import { conclude, upgrade } from '../carry-out.ts'
import type { Host } from '../host.ts'
import { syncAgenda } from './sync.ts'
import type { UpFlags } from './up.ts'
import { upAgenda } from './up.ts'

export async function run(host: Host, given: UpFlags): Promise<number> {
  const flags = { ...given, dryRun: true }
  const modules = await loadModules(flags.upgrades, host.signal)
  const [ofUp, ofSync] = [upAgenda(host, flags, modules), syncAgenda(host, modules)]
  const agenda = (ledger: Ledger): Agenda => {
    if (flags.phase || flags.sync === false) return ofUp(ledger)
    const hasUpgrade = (ledger.version ?? flags.from) && (flags.to || modules.upgrades.length > 0)
    const up = hasUpgrade ? ofUp(ledger) : undefined
    return up && up.from !== up.to ? up : ofSync(ledger)
  }
  return conclude(
    host,
    flags,
    await upgrade(host, flags, { command: 'plan', upgrades: modules.upgrades, agenda }),
  )
}
