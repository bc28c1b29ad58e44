import { unlessForbidden } from '../../clients/kube/api-error.ts'
import { modulesFor, type PendingWork, workOfUp } from '../../commands/pending-work.ts'
import { loadModules, type Modules } from '../../plan/modules/load.ts'
import { parseVersion } from '../../plan/modules/versions.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import { LedgerStore } from '../../state/ledger/store.ts'
import type { CommandName } from '../../state/lock/with-lock.ts'
import type { Session } from '../../state/session.ts'
import { lazy } from '../../util/lazy.ts'
import type { Host } from '../host.ts'
import { neverRanText } from '../output/run/wording.ts'
import { conclude, type RunFlags, runUpgrade, type Work } from '../start-run.ts'
import { lacksStart, pendingForSync } from './sync.ts'

export interface UpFlags extends RunFlags {
  to?: string
  from?: string
  orSync?: boolean
}

export async function run(host: Host, flags: UpFlags): Promise<number> {
  const modules = await loadModules(flags.upgrades, host.signal)
  const command: CommandName = flags.phase ? `up --phase ${flags.phase}` : 'up'
  const up = { command, upgrades: modules.upgrades, pendingWork: pendingForUp(host, flags, modules) }
  const work = flags.orSync ? (session: Session) => orSync(host, flags, modules, up, session) : up
  return conclude(host, flags, await runUpgrade(host, flags, work))
}

/** Under the lock, a sync still refuses if a module has become pending. */
async function orSync(
  host: Host,
  flags: UpFlags,
  modules: Modules,
  up: Work,
  { kube, stateNamespace }: Session,
): Promise<Work> {
  const ledger = (await unlessForbidden(LedgerStore.read(kube, stateNamespace)))?.ledger
  // It is for `up` to name a missing permission, and to ask for the version from which modules start.
  if (!ledger || (!flags.from && lacksStart(modules, ledger))) return up
  const pending = hasModulesToGoBy(flags, modules, ledger) ? up.pendingWork(ledger) : undefined
  if (pending && pending.from !== pending.to) return up
  for (const version of pending?.neverRan ?? []) host.terminal.warn(neverRanText(version))
  return { command: 'sync', upgrades: [], pendingWork: pendingForSync(host, modules, flags) }
}

export function hasModulesToGoBy(flags: UpFlags, modules: Modules, ledger: Ledger): boolean {
  const from = flags.from && parseVersion(flags.from)
  return Boolean(
    (ledger.version ?? from) && (flags.to || modulesFor(modules, ledger, { from }).upgrades.length > 0),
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
