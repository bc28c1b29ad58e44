import { verifyReleases } from '../../commands/verify.ts'
import type { FlagsOf } from '../flags/commands.ts'
import { verifyLimitsOf } from '../flags/run-options.ts'
import { sessionConfigOf } from '../flags/session-config.ts'
import type { Host } from '../host.ts'
import { verificationText } from '../output/health.ts'

const EXIT_CODES = { succeeded: 0, unhealthy: 2, incomplete: 1 }

export async function run(host: Host, flags: FlagsOf<'verify'>): Promise<number> {
  const report = await verifyReleases(sessionConfigOf(host, flags), verifyLimitsOf(flags))

  host.terminal.result(report, (paint) => verificationText(report, paint))
  return EXIT_CODES[report.outcome]
}
