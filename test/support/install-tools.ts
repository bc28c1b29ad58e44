import { existsSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { installFromConda } from '../../src/commands/sandbox/conda.ts'
import { findTools } from '../../src/commands/sandbox/tools.ts'

export const olderHelm = (version: '3.9.0' | '4.0.5') => resolve(`.cache/shipstep/helm-${version}/helm`)
export const ACTIONLINT = resolve('.cache/shipstep/actionlint-1.7.12/actionlint')

export async function setup() {
  await findTools()
  for (const [path, name, pin] of [
    [olderHelm('3.9.0'), 'helm', 'kubernetes-helm=3.9.0'],
    [olderHelm('4.0.5'), 'helm', 'kubernetes-helm=4.0.5'],
    [ACTIONLINT, 'actionlint', 'actionlint=1.7.12'],
  ])
    if (!existsSync(path))
      await installFromConda(dirname(path), [{ packages: [pin], programs: { [name]: name } }], {
        alternative: `put ${pin} at ${path}`,
      })
}
