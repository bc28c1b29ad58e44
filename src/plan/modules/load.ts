import { existsSync } from 'node:fs'
import { readdir } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { pathToFileURL } from 'node:url'
import compare from 'semver/functions/compare.js'
import { ApiError } from '../../clients/kube/api-error.ts'
import { isRecord } from '../../objects/object.ts'
import { errorCode, errorMessage, ShipstepError } from '../../util/errors.ts'
import { lazy } from '../../util/lazy.ts'
import { packageFile } from '../../util/package.ts'
import { unlessAborted } from '../../util/time.ts'
import { defineUpgrade, type Upgrade } from './define.ts'
import { findStrays, type Stray } from './strays.ts'
import { validateUpgrade } from './validate.ts'
import { versionOfFile } from './versions.ts'

export const DEFAULT_FOLDER = 'upgrades'
export const PACKAGED_FOLDER = packageFile('upgrades')

// Compiles modules with a virtual `shipstep` package, so that a bare folder of them works, such as a ConfigMap mounted
// in a Job.
const compiler = lazy(async () =>
  (await import('jiti')).createJiti(import.meta.url, {
    virtualModules: { shipstep: { defineUpgrade, ApiError } },
    fsCache: false,
    interopDefault: false,
  }),
)

export interface ModuleProblem {
  file: string
  message: string
}

export interface Modules {
  /** The modules, in semver order. */
  upgrades: Upgrade[]
  strays: Stray[]
  /** The modules are those that ship with shipstep, since the project has none of its own. */
  arePackaged: boolean
}

/** Loads and validates every module, and throws before anything runs if one has a problem. */
export async function loadModules(folder: string | undefined, signal?: AbortSignal): Promise<Modules> {
  const { problems, ...modules } = await inspectModules(folder, signal)
  assertNoProblems(problems)
  return modules
}

export function assertNoProblems(problems: ModuleProblem[]): void {
  if (problems.length === 0) return
  throw new ShipstepError(
    problems.map(({ file, message }) => `${file}: ${message}`).join('\n'),
    'Fix the module. Nothing has run.',
  )
}

export async function inspectModules(
  folder = existsSync(DEFAULT_FOLDER) ? DEFAULT_FOLDER : PACKAGED_FOLDER,
  signal?: AbortSignal,
): Promise<Modules & { problems: ModuleProblem[] }> {
  const names = await readdir(folder).catch((error: unknown) => {
    throw new ShipstepError(`Cannot read the folder ${folder} (${errorCode(error)})`, 'Check --upgrades.')
  })
  const upgrades: Upgrade[] = []
  const problems: ModuleProblem[] = []
  const strays = await findStrays(folder)
  const files = new Map<string, string>()

  for (const name of names.sort()) {
    const file = join(folder, name)
    const version = versionOfFile(name)
    if (!version) continue
    const loading = importModule(folder, name).then(
      (exports) => classifyModule(file, version, exports),
      (error: unknown) => errorMessage(error).replace(/\s+/g, ' ').trim(),
    )
    const loaded = await unlessAborted(loading, signal)
    if (typeof loaded === 'string') problems.push({ file, message: loaded })
    else if (Array.isArray(loaded)) strays.push(...loaded)
    else if (files.has(version))
      problems.push({ file, message: `${files.get(version)} is also version ${version}` })
    else upgrades.push(loaded)
    files.set(version, file)
  }
  upgrades.sort((one, other) => compare(one.version, other.version))
  return { upgrades, strays, problems, arePackaged: folder === PACKAGED_FOLDER }
}

/** Imports a module. The packaged ones are precompiled, which saves a project without modules half a second. */
async function importModule(folder: string, name: string): Promise<Record<string, unknown>> {
  const compiled = packageFile(`dist/upgrades/${name.replace(/\.ts$/, '.js')}`)
  if (folder === PACKAGED_FOLDER && existsSync(compiled)) return import(pathToFileURL(compiled).href)
  return (await compiler()).import(resolve(folder, name))
}

/**
 * Classifies a file by its exports as an upgrade, a problem or a stray. The name is not enough, since
 * `v6_2_0-helpers.ts` could be a prerelease.
 */
function classifyModule(
  file: string,
  version: string,
  exports: Record<string, unknown>,
): Upgrade | string | Stray[] {
  const result = validateUpgrade(exports.default, version)
  const hasKey = (...keys: string[]): boolean =>
    Object.values(exports).some((value) => isRecord(value) && keys.some((key) => key in value))
  if (typeof result !== 'string' || !version.includes('-') || hasKey('version')) return result
  const isMeantAsModule = hasKey('pre', 'post') || /-(rc|alpha|beta)[.\d]*$/.test(version)
  return isMeantAsModule ? [{ file, version, message: result }] : []
}
