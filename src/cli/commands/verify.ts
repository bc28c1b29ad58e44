import { verifyReleases } from '../../commands/verify.ts'
import { connectForHelmfile } from '../connect.ts'
import { refuseReleaseVariables } from '../helm-variables.ts'
import type { Host } from '../host.ts'
import { healthLines } from '../output/health.ts'
import { oneLine, sections } from '../output/notes.ts'
import type { SessionFlags } from '../session-flags.ts'
import { type VerifyFlags, verifyLimitsOf } from '../start-run.ts'

const EXIT_CODES = { succeeded: 0, unhealthy: 2, incomplete: 1 }

export async function run(host: Host, flags: SessionFlags & VerifyFlags): Promise<number> {
  refuseReleaseVariables(host.env)
  const report = await verifyReleases(await connectForHelmfile(host, flags), verifyLimitsOf(flags))
  const { outcome, reason } = report
  host.terminal.result(report, (paint) =>
    sections(healthLines(report, { isVerification: true, hasFailed: outcome === 'unhealthy' }, paint), [
      reason
        ? `The verification ${outcome === 'unhealthy' ? 'failed' : 'is incomplete'}. ${oneLine(reason)}.`
        : 'The verification passed.',
    ]),
  )
  return EXIT_CODES[outcome]
}
