import { lazy } from '../../lazy.ts'
import { loadModules } from '../../modules/load.ts'
import { parseVersion } from '../../modules/versions.ts'
import { type Phase, type Plan, planUp, stepsOf } from '../../run/agenda.ts'
import type { Ledger } from '../../state/ledger-format.ts'
import type { Host } from '../host.ts'
import { carryOut, type RunFlags } from '../upgrade.ts'

interface UpFlags extends RunFlags {
  to?: string
  from?: string
  phase?: Phase
}

export async function run(host: Host, flags: UpFlags): Promise<number> {
  const { phase, sync } = flags
  const [to, from] = [flags.to, flags.from].map((version) => version && parseVersion(version))
  const upgrades = (await loadModules(flags.upgrades, host.signal)).upgrades
  const passOverFrom = lazy(() =>
    host.terminal.info('Passing over --from: the ledger has the deployed version.'),
  )
  const plan = (ledger: Ledger): Plan => {
    if (from && ledger.version) passOverFrom()
    return planUp(upgrades, ledger, { to, from, phase, sync, selectors: flags.releaseSelector })
  }
  return carryOut(host, flags, {
    command: phase ? `up --phase ${phase}` : 'up',
    plan,
    possibleSteps: stepsOf(upgrades),
  })
}
