import { findUpgrade, type PendingWork, workOfRun } from '../../commands/pending-work.ts'
import { loadModules } from '../../plan/modules/load.ts'
import { parseVersion } from '../../plan/modules/versions.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import type { Host } from '../host.ts'
import { conclude, type RunFlags, runUpgrade } from '../start-run.ts'

export async function run(host: Host, flags: RunFlags, [version = '']: string[]): Promise<number> {
  const module = findUpgrade(await loadModules(flags.upgrades, host.signal), parseVersion(version))
  const pendingWork = (ledger: Ledger): PendingWork => workOfRun(module, ledger, flags.sync ?? true)
  return conclude(
    host,
    flags,
    await runUpgrade(host, flags, { command: 'run', upgrades: [module], pendingWork }),
  )
}
