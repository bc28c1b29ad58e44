import { runText } from '../report/run.ts'
import { type RunRequest, runUpgrade } from '../run/run.ts'
import { connect, type SessionFlags } from './connect.ts'
import type { Host } from './host.ts'
import { describeError } from './terminal.ts'

export interface RunFlags extends SessionFlags {
  upgrades?: string
  sync: boolean
  dryRun?: boolean
  skipPreview?: boolean
  lockTimeout: number
  stepTimeout: number
  syncTimeout: number
}

/** What `up` and `run` share: all but the plan. */
export async function carryOut(
  host: Host,
  flags: RunFlags,
  request: Pick<RunRequest, 'command' | 'plan' | 'possibleSteps'>,
): Promise<number> {
  const result = await runUpgrade(await connect(host, flags), {
    ...request,
    usesHelmfile: flags.sync,
    dryRun: flags.dryRun ?? false,
    skipPreview: flags.skipPreview ?? false,
    lockTimeoutMs: flags.lockTimeout,
    stepTimeoutMs: flags.stepTimeout,
    syncTimeoutMs: flags.syncTimeout,
  })
  const { report } = result
  const error = 'error' in result ? describeError(result.error) : null
  host.terminal.result({ ...report, error }, (paint) => runText(report, paint))
  if (error) throw result.error
  return report.outcome === 'blocked' ? 2 : 0
}
