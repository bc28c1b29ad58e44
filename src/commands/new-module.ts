import { existsSync } from 'node:fs'
import {
  assertUnblocked,
  type Finding,
  type FindingSummary,
  isBlocker,
  summarizeFinding,
} from '../plan/model/finding.ts'
import { DEFAULT_FOLDER, loadModules, PACKAGED_FOLDER } from '../plan/modules/load.ts'
import { assertNoSuchModule, safeOffer, scaffold } from '../plan/modules/scaffold.ts'
import { parseVersion } from '../plan/modules/versions.ts'
import type { Ledger } from '../state/ledger/format.ts'
import type { SessionConfig } from '../state/session.ts'
import type { Log } from '../util/log.ts'
import { type PendingWork, pendingModules, pendingUpgrades, plainWork } from './pending-work.ts'
import { startUpgrade, type UpgradeOptions } from './upgrade/start.ts'

export interface NewModuleRequest {
  version: string
  modulesFolder: string | undefined
  /** The settings of the plan whose findings get remedies, with --from-plan. */
  fromPlan?: { config: SessionConfig; options: UpgradeOptions }
}

export interface NewModuleResult {
  file: string
  /** The plan's findings for which a safe remedy was written. */
  remedied?: FindingSummary[]
  /** The plan's blockers that have no safe remedy. */
  undecided?: FindingSummary[]
}

/** `new`: writes an upgrade module. */
export async function writeNewModule(log: Log, request: NewModuleRequest): Promise<NewModuleResult> {
  const { version, modulesFolder: folder = DEFAULT_FOLDER, fromPlan } = request
  const isFirst = !existsSync(folder)
  await assertNoSuchModule(folder, version)
  const findings = fromPlan && (await planWithoutModule(fromPlan, isFirst ? undefined : folder, version))
  const file = await scaffold(folder, version, findings)
  if (isFirst)
    log.warn(
      `shipstep now runs the modules in the folder ${folder}, and no longer its built-in ones. If you still need those, copy them from ${PACKAGED_FOLDER}.`,
    )
  if (!findings) return { file }

  const open = findings.filter(({ cover }) => !cover)
  return {
    file,
    remedied: open.filter(safeOffer).map(summarizeFinding),
    undecided: open.filter((finding) => isBlocker(finding) && !safeOffer(finding)).map(summarizeFinding),
  }
}

/** Plans an upgrade to `version`, which has no module yet, and returns the findings. The earlier modules cover what they can. */
async function planWithoutModule(
  { config, options }: NonNullable<NewModuleRequest['fromPlan']>,
  folder: string | undefined,
  version: string,
): Promise<Finding[]> {
  const { upgrades = [] } = folder ? await loadModules(folder, config.signal) : {}
  const pendingWork = (ledger: Ledger): PendingWork => {
    const from = ledger.version ?? (options.range.from && parseVersion(options.range.from))
    if (!from) return plainWork(ledger)
    if (pendingUpgrades([{ version }], from).length === 0)
      config.log.warn(`The cluster is at ${from}, so \`up\` will not run a module for ${version} on it.`)
    return {
      ...plainWork(ledger),
      ...pendingModules(upgrades, ledger, { from, to: version }),
      post: [],
    }
  }
  const result = await startUpgrade(config, { ...options, dryRun: true }, () => ({
    command: 'new',
    upgrades,
    pendingWork,
  }))
  if ('error' in result) throw result.error
  // Stop if no plan could be made, since the module would lack the remedies for its findings.
  if (!result.report.sync) assertUnblocked(result.findings)
  return result.findings
}
