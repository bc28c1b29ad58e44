import { existsSync } from 'node:fs'
import { readFile, stat } from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js'
import type { HelmfileOptions } from '../../clients/helmfile/options.ts'
import { defaultHelmfile, environmentOf } from '../../clients/helmfile/project.ts'
import { errorCode, ShipstepError } from '../../util/errors.ts'
import { parseDuration } from '../../util/units.ts'
import type { Declarations } from '../remedies/remedy.ts'
import type { Waiver } from '../rules/waivers.ts'
import { PROJECT_FILE } from '../rules/wording.ts'

const MAX_BYTES = 1024 ** 2

/** Reads shipstep.yaml for the helmfile and the environment that these options select. */
export function readProjectDeclarations(
  options: HelmfileOptions,
  env: NodeJS.ProcessEnv,
): Promise<Declarations> {
  return readProjectFile(options.file ?? defaultHelmfile(env), environmentOf(options, env))
}

/**
 * What shipstep.yaml declares for this environment. It is the one beside the helmfile, or else that of the current
 * folder. Where the environment is unknown, an entry that names any is left out.
 */
export async function readProjectFile(
  helmfile: string | undefined,
  environment: string | undefined,
): Promise<Declarations> {
  const file = findProjectFile(helmfile)
  const all = file
    ? (await import('./project-file-format.ts')).parseProjectFile(await readText(file), file)
    : { remedies: [], checks: [] }
  const applies = ({ environments }: { environments?: string[] }): boolean =>
    environments?.includes(environment ?? '') ?? true
  const remedies = all.remedies.filter(applies)
  return {
    declared: remedies.flatMap(({ environments, ...it }) =>
      it.do === 'accept' ? [] : { ...it, version: PROJECT_FILE },
    ),
    waivers: remedies.flatMap((it): Waiver[] => {
      if (it.do !== 'accept') return []
      const { rule, kind, namespace = '', name } = it
      return [{ rule, kind, namespace, name, remedy: 'accept', by: PROJECT_FILE, isExact: true }]
    }),
    checks: all.checks.filter(applies).map(({ name, run: [program = '', ...args], timeout }) => ({
      name,
      run: [program, ...args],
      timeoutMs: timeout ? parseDuration(timeout) : undefined,
      folder: resolve(dirname(file ?? '.')),
    })),
  }
}

function findProjectFile(helmfile: string | undefined): string | undefined {
  for (const folder of [dirname(helmfile ?? '.'), '.']) {
    const [file, misnamed] = [join(folder, PROJECT_FILE), join(folder, 'shipstep.yml')]
    if (existsSync(file)) return file
    if (existsSync(misnamed) && misnamed !== helmfile)
      throw new ShipstepError(`${misnamed} would be ignored`, `Rename it to ${PROJECT_FILE}.`)
  }
  return undefined
}

async function readText(file: string): Promise<string> {
  if ((await stat(file)).size > MAX_BYTES)
    throw new ShipstepError(`${file} is larger than 1 MiB`, 'Remove the remedies that have done their work.')
  const bytes = await readFile(file).catch((error: unknown) => {
    throw new ShipstepError(
      `Cannot read ${file} (${errorCode(error)})`,
      'Check that it is a file that you may read.',
    )
  })
  // A line that is pasted from a web page may have no-break spaces, and the parser takes a lone CR for no line break.
  return legacyHookDecode(bytes)
    .replace(/\p{Zs}/gu, ' ')
    .replace(/\r\n?/g, '\n')
}
