import { existsSync } from 'node:fs'
import { mkdir, readdir, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { ShipstepError } from '../errors.ts'
import { fileNameOf, versionOfFile } from './versions.ts'

/** Writes a new module, and gives its path. */
export async function scaffold(folder: string, version: string): Promise<string> {
  const existing =
    existsSync(folder) && (await readdir(folder)).find((name) => versionOfFile(name) === version)
  if (existing)
    throw new ShipstepError(`${join(folder, existing)} already exists`, 'Edit it, or choose another version.')
  const file = join(folder, fileNameOf(version))
  await mkdir(folder, { recursive: true })
  await writeFile(file, template(version), { flag: 'wx' })
  return file
}

function template(version: string): string {
  return `import { defineUpgrade } from 'shipstep'

export default defineUpgrade({
  version: '${version}',
  description: 'Say what ${version} needs that its charts cannot do',
  // Before the sync. A step that is cut off runs again, so make each one safe to repeat.
  pre: [
    {
      id: 'first-step',
      previewable: true,
      run: ({ log, from, to }) => log.info(\`Upgrading from \${from} to \${to}\`),
    },
  ],
  // After the sync.
  post: [],
})
`
}
