import { existsSync } from 'node:fs'
import { readdir } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { createJiti } from 'jiti'
import compare from 'semver/functions/compare.js'
import { codeOf, messageOf, ShipstepError } from '../errors.ts'
import { isRecord } from '../objects/object.ts'
import { defineUpgrade, type Upgrade } from './define.ts'
import { validateUpgrade } from './validate.ts'
import { isMisnamedModule, versionOfFile } from './versions.ts'

export const DEFAULT_FOLDER = 'upgrades'
export const PACKAGED_FOLDER = fileURLToPath(new URL('../../upgrades', import.meta.url))

export interface ModuleProblem {
  file: string
  message: string
}

/** The modules in semver order. Fails, before anything runs, if any of them has a problem. */
export async function loadUpgrades(folder: string | undefined): Promise<Upgrade[]> {
  const { upgrades, problems } = await inspectUpgrades(folder)
  if (problems.length === 0) return upgrades
  throw new ShipstepError(
    problems.map(({ file, message }) => `${file}: ${message}`).join('\n'),
    'Mend the module. Nothing has run.',
  )
}

export async function inspectUpgrades(
  folder = existsSync(DEFAULT_FOLDER) ? DEFAULT_FOLDER : PACKAGED_FOLDER,
): Promise<{ upgrades: Upgrade[]; problems: ModuleProblem[] }> {
  const names = await readdir(folder).catch((error: unknown) => {
    throw new ShipstepError(`Cannot read the folder ${folder} (${codeOf(error)})`, 'Check --upgrades.')
  })
  // The virtual module lets a bare folder of modules work, such as a ConfigMap mounted in a Job.
  const jiti = createJiti(import.meta.url, {
    virtualModules: { shipstep: { defineUpgrade } },
    fsCache: false,
    interopDefault: false,
  })
  const upgrades: Upgrade[] = []
  const problems: ModuleProblem[] = []
  const files = new Map<string, string>()

  for (const name of names.sort()) {
    const file = join(folder, name)
    const version = versionOfFile(name)
    if (isMisnamedModule(name))
      problems.push({ file, message: 'A module is named like v6_2_0.ts. Rename it' })
    if (!version) continue
    const loaded = await jiti.import<Record<string, unknown>>(resolve(file)).then(
      (exports) => (isHelper(version, exports) ? undefined : validateUpgrade(exports.default, version)),
      (error: unknown) => messageOf(error).replace(/\s+/g, ' ').trim(),
    )
    if (loaded === undefined) continue
    if (typeof loaded === 'string') problems.push({ file, message: loaded })
    else if (files.has(version))
      problems.push({ file, message: `${files.get(version)} is also version ${version}` })
    else upgrades.push(loaded)
    files.set(version, file)
  }
  return { upgrades: upgrades.sort((one, other) => compare(one.version, other.version)), problems }
}

/** By its name alone, `v6_2_0-helpers.ts` could be a prerelease. */
function isHelper(version: string, exports: Record<string, unknown>): boolean {
  return (
    version.includes('-') && !Object.values(exports).some((value) => isRecord(value) && 'version' in value)
  )
}
