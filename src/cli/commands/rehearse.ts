import { rehearse } from '../../commands/rehearse/rehearse.ts'
import type { FlagsOf } from '../flags/commands.ts'
import { upgradeOptionsOf } from '../flags/run-options.ts'
import { sessionConfigOf } from '../flags/session-config.ts'
import type { Host } from '../host.ts'
import { rehearsalLines } from '../output/rehearsal.ts'
import { runMarkdown } from '../output/run/markdown.ts'
import { runText } from '../output/run.ts'
import { type Paint, plain } from '../output/text.ts'

const EXIT_CODES = { passed: 0, failed: 2, inconclusive: 1 }

export async function run(host: Host, flags: FlagsOf<'rehearse'>): Promise<number> {
  const { terminal } = host
  const { against, keep, allowCommands, kubeVersion, diff } = flags
  const options = { ...upgradeOptionsOf(host, flags), against, keep, allowCommands, kubeVersion }
  const { result, rehearsal } = await rehearse(sessionConfigOf(host, flags), options)

  const error = 'error' in result ? terminal.describe(result.error) : null
  const ending = (paint: Paint): string[] => rehearsalLines(rehearsal, error?.message, paint)
  if (terminal.format === 'markdown')
    terminal.print(runMarkdown(result.report, diff, ending(plain), 'rehearse'))
  else
    terminal.result({ ...result.report, ...rehearsal, error }, (paint) =>
      runText(result.report, diff, paint, ending(paint)),
    )
  return EXIT_CODES[rehearsal.outcome]
}
