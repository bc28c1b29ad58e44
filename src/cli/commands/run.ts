import { loadModules } from '../../modules/load.ts'
import { parseVersion } from '../../modules/versions.ts'
import { findUpgrade, planRun, stepsOf } from '../../run/agenda.ts'
import type { Host } from '../host.ts'
import { carryOut, type RunFlags } from '../upgrade.ts'

export async function run(host: Host, flags: RunFlags, [version = '']: string[]): Promise<number> {
  const upgrade = findUpgrade(
    (await loadModules(flags.upgrades, host.signal)).upgrades,
    parseVersion(version),
  )
  return carryOut(host, flags, {
    command: 'run',
    plan: (ledger) => planRun(upgrade, ledger, flags.sync),
    possibleSteps: stepsOf([upgrade]),
  })
}
