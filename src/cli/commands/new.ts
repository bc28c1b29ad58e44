import { existsSync } from 'node:fs'
import type { PendingWork } from '../../commands/pending-work.ts'
import { assertUnblocked, type Finding, isBlocker, summarizeFinding } from '../../plan/model/finding.ts'
import { DEFAULT_FOLDER, loadModules, PACKAGED_FOLDER } from '../../plan/modules/load.ts'
import { assertNoSuchModule, safeOffer, scaffold } from '../../plan/modules/scaffold.ts'
import { parseVersion } from '../../plan/modules/versions.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import type { Host } from '../host.ts'
import { findingLines, sections } from '../output/notes.ts'
import { count, printable } from '../output/text.ts'
import type { RunFlags } from '../start-run.ts'

interface NewFlags extends RunFlags {
  fromPlan?: boolean
  from?: string
}

export async function run(host: Host, flags: NewFlags, [given = '']: string[]): Promise<number> {
  const { terminal } = host
  const { upgrades: folder = DEFAULT_FOLDER } = flags
  const version = parseVersion(given)
  const isFirst = !existsSync(folder)
  await assertNoSuchModule(folder, version)
  const findings = flags.fromPlan
    ? await planWithout(host, flags, isFirst ? undefined : folder, version)
    : undefined
  const file = await scaffold(folder, version, findings)
  if (isFirst)
    terminal.warn(
      `shipstep now runs the modules in the folder ${folder}, and no longer its built-in ones. If you still need those, copy them from ${PACKAGED_FOLDER}.`,
    )

  const open = findings?.filter(({ cover }) => !cover) ?? []
  const remedied = open.filter(safeOffer).map(summarizeFinding)
  const undecided = open.filter((finding) => isBlocker(finding) && !safeOffer(finding)).map(summarizeFinding)
  terminal.result({ file, ...(findings && { remedied, undecided }) }, (paint) =>
    sections(
      [
        `Wrote ${printable(file)}${findings ? `, with remedies for ${count(remedied.length, 'finding')}.` : ''}`,
      ],
      undecided.length > 0
        ? ['These need your code or your decision. They are marked TODO in the file, and still block:']
        : [],
      findingLines('Blocker', 'red', undecided, paint),
    ),
  )
  return 0
}

/** The findings of an upgrade to `version`, while that has no module. Those before it cover what they can. */
async function planWithout(
  host: Host,
  flags: NewFlags,
  folder: string | undefined,
  version: string,
): Promise<Finding[]> {
  const { runUpgrade } = await import('../start-run.ts')
  const { keyedSteps, pendingUpgrades, workOfPlainSync } = await import('../../commands/pending-work.ts')
  const { upgrades = [] } = folder ? await loadModules(folder, host.signal) : {}
  const pendingWork = (ledger: Ledger): PendingWork => {
    const from = ledger.version ?? (flags.from && parseVersion(flags.from))
    if (from && pendingUpgrades([{ version }], from).length === 0)
      host.terminal.warn(`The cluster is at ${from}, so \`up\` will not run a module for ${version} on it.`)
    const pending = from ? pendingUpgrades(upgrades, from, version) : []
    return {
      ...workOfPlainSync(ledger),
      upgrades: pending,
      pre: keyedSteps(pending, 'pre').filter(({ key }) => !ledger.completed.includes(key)),
    }
  }
  const result = await runUpgrade(
    host,
    { ...flags, dryRun: true, sync: true },
    { command: 'new', upgrades, pendingWork },
  )
  if ('error' in result) throw result.error
  // Without a plan, the module would lack whatever that would have found.
  if (!result.report.sync) assertUnblocked(result.findings)
  return result.findings
}
