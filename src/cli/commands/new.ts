import { type NewModuleResult, writeNewModule } from '../../commands/new-module.ts'
import { parseVersion } from '../../plan/modules/versions.ts'
import type { FlagsOf } from '../flags/commands.ts'
import { upgradeOptionsOf } from '../flags/run-options.ts'
import { sessionConfigOf } from '../flags/session-config.ts'
import type { Host } from '../host.ts'
import { findingLines, sections } from '../output/notes.ts'
import { count, type Paint, printable } from '../output/text.ts'

export async function run(host: Host, flags: FlagsOf<'new'>, [version = '']: string[]): Promise<number> {
  const result = await writeNewModule(host.terminal, {
    version: parseVersion(version),
    modulesFolder: flags.upgrades,
    ...(flags.fromPlan && {
      fromPlan: { config: sessionConfigOf(host, flags), options: upgradeOptionsOf(host, flags) },
    }),
  })
  host.terminal.result(result, (paint) => newModuleText(result, paint))
  return 0
}

function newModuleText({ file, remedied, undecided = [] }: NewModuleResult, paint: Paint): string {
  return sections(
    [
      `Wrote ${printable(file)}${remedied ? `, with remedies for ${count(remedied.length, 'finding')}.` : ''}`,
    ],
    undecided.length > 0
      ? ['These need your code or your decision. They are marked TODO in the file, and still block:']
      : [],
    findingLines('Blocker', 'red', undecided, paint),
  )
}
