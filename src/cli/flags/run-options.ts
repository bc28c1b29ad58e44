import type { UpgradeOptions } from '../../commands/upgrade/start.ts'
import type { RunCommandOptions } from '../../deploy/run.ts'
import type { VerifyLimits } from '../../health/tracker.ts'
import { parseAcceptance } from '../../plan/rules/waivers.ts'
import { ShipstepError } from '../../util/errors.ts'
import type { Host } from '../host.ts'
import { summaryText } from '../output/run/summary.ts'
import { plain } from '../output/text.ts'
import type { FlagsOf } from './commands.ts'
import type { FlagValues } from './flag.ts'
import type { TIME_LIMIT_FLAGS, VERIFY_LIMIT_FLAGS } from './shared.ts'

/** The flags of a command that plans or carries out a run. Those that not every such command has are optional. */
export type RunFlags = Pick<FlagsOf<'up'>, 'accept' | 'upgrades' | keyof typeof TIME_LIMIT_FLAGS> &
  Partial<FlagsOf<'up'> & Pick<FlagsOf<'plan'>, 'readOnly'>>

/** Returns the limits of a verification. A plan has neither flag, and waits for nothing. */
export function verifyLimitsOf({
  verifyTimeout = 0,
  settle = 0,
}: Partial<FlagValues<typeof VERIFY_LIMIT_FLAGS>>): VerifyLimits {
  return { timeoutMs: verifyTimeout, settleMs: settle }
}

export function runOptionsOf({ terminal }: Host, flags: RunFlags): RunCommandOptions {
  return {
    modulesFolder: flags.upgrades,
    dryRun: flags.dryRun ?? false,
    withValues: flags.diff ?? false,
    withDigests: flags.output === 'json',
    accepted: flags.accept.flatMap(parseAcceptance),
    failOn: flags.failOn,
    lockTimeoutMs: flags.lockTimeout,
    stepLimit: { ms: flags.stepTimeout, flag: '--step-timeout' },
    syncLimit: { ms: flags.syncTimeout, flag: '--sync-timeout' },
    verify: flags.verify,
    verifyLimits: verifyLimitsOf(flags),
    announce: (plan) => terminal.info(`${summaryText(plan, false, plain)}\n`),
  }
}

export function upgradeOptionsOf(host: Host, flags: RunFlags): UpgradeOptions {
  if (flags.plan && flags.skipPreview)
    throw new ShipstepError(
      '--plan cannot go with --skip-preview, as it has to see every change first',
      'Leave out one of them.',
    )
  const { from, to, phase } = flags
  return {
    ...runOptionsOf(host, flags),
    range: { from, to, phase },
    planFile: flags.plan,
    usesHelmfile: flags.sync ?? true,
    skipPreview: flags.skipPreview ?? false,
    readOnly: flags.readOnly ?? false,
    recordVersion: flags.recordVersion ?? false,
    changedOnly: flags.changedOnly ?? false,
    rollsBackOnFailure: flags.rollbackOnFailure ?? false,
  }
}
