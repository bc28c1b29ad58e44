import type { PendingWork, Phase } from '../../commands/pending-work.ts'
import { modulesFor, workOfUp } from '../../commands/pending-work.ts'
import { lazy } from '../../lazy.ts'
import type { Modules } from '../../modules/load.ts'
import { loadModules } from '../../modules/load.ts'
import { parseVersion } from '../../modules/versions.ts'
import type { Ledger } from '../../state/ledger-format.ts'
import type { Host } from '../host.ts'
import type { RunFlags } from '../start-run.ts'
import { conclude, runUpgrade } from '../start-run.ts'

export interface UpFlags extends RunFlags {
  to?: string
  from?: string
  phase?: Phase
}

export async function run(host: Host, flags: UpFlags): Promise<number> {
  const modules = await loadModules(flags.upgrades, host.signal)
  const command = flags.phase ? `up --phase ${flags.phase}` : 'up'
  return conclude(
    host,
    flags,
    await runUpgrade(host, flags, {
      command,
      upgrades: modules.upgrades,
      pendingWork: pendingForUp(host, flags, modules),
    }),
  )
}

export function pendingForUp(
  { terminal }: Host,
  flags: UpFlags,
  modules: Modules,
): (ledger: Ledger) => PendingWork {
  const { phase, sync = true } = flags
  const [to, from] = [flags.to, flags.from].map((version) => version && parseVersion(version))
  const ignoreFrom = lazy(() => terminal.info('Ignoring --from: the ledger has the deployed version.'))
  const explainTarget = lazy(() =>
    terminal.info(
      "There is no folder `upgrades` here, so the new version is that of shipstep's built-in module. For a version of your own, run `shipstep new VERSION`.",
    ),
  )
  const explainAbsence = lazy(() =>
    terminal.info(
      "There is no folder `upgrades` here. From a version below 4.0.0, shipstep's built-in module runs only with --to.",
    ),
  )
  return (ledger) => {
    if (from && ledger.version) ignoreFrom()
    const meant = modulesFor(modules, ledger, { from, to })
    if (meant !== modules) explainAbsence()
    const work = workOfUp(meant, ledger, { to, from, phase, sync })
    if (modules.arePackaged && !to && work.upgrades.length > 0) explainTarget()
    return work
  }
}
