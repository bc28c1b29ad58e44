import { modulesFor, type PendingWork, workOfSync } from '../../commands/pending-work.ts'
import { loadModules, type Modules } from '../../plan/modules/load.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import { lazy } from '../../util/lazy.ts'
import type { Host } from '../host.ts'
import { conclude, type RunFlags, runUpgrade } from '../start-run.ts'

export function run(host: Host, flags: RunFlags): Promise<number> {
  return sync(host, flags, 'sync')
}

export async function sync(host: Host, flags: RunFlags, command: 'sync' | 'apply'): Promise<number> {
  const pendingWork = pendingForSync(host, await loadModules(flags.upgrades, host.signal), {
    isApply: command === 'apply',
  })
  return conclude(
    host,
    flags,
    await runUpgrade(host, { ...flags, sync: true }, { command, upgrades: [], pendingWork }),
  )
}

/** The project has modules, and the cluster no version from which they could start. */
export function lacksStart({ arePackaged, upgrades }: Modules, { version }: Ledger): boolean {
  return !version && !arePackaged && upgrades.length > 0
}

export function pendingForSync(
  { terminal }: Host,
  modules: Modules,
  { from, isApply = false }: { from?: string; isApply?: boolean },
): (ledger: Ledger) => PendingWork {
  const warn = lazy(() =>
    terminal.warn(
      "This cluster has no deployed version on record, so none of the project's modules runs. To run them, use `up --from VERSION`.",
    ),
  )
  return (ledger) => {
    if (!from && lacksStart(modules, ledger)) warn()
    return { ...workOfSync(modulesFor(modules, ledger), ledger), isApply }
  }
}
