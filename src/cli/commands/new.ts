import { existsSync } from 'node:fs'
import { DEFAULT_FOLDER, PACKAGED_FOLDER } from '../../modules/load.ts'
import { scaffold } from '../../modules/scaffold.ts'
import { parseVersion } from '../../modules/versions.ts'
import { printable } from '../../report/text.ts'
import type { Host } from '../host.ts'

export async function run(
  { terminal }: Host,
  flags: { upgrades?: string },
  [version = '']: string[],
): Promise<number> {
  const { upgrades: folder = DEFAULT_FOLDER } = flags
  const isFirst = !existsSync(folder)
  const file = await scaffold(folder, parseVersion(version))
  if (isFirst)
    terminal.warn(
      `${folder} takes the place of the package's own modules. Copy those that you need from ${PACKAGED_FOLDER}.`,
    )
  terminal.result({ file }, () => `Wrote ${printable(file)}`)
  return 0
}
