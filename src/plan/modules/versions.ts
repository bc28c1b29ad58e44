import valid from 'semver/functions/valid.js'
import { ShipstepError } from '../../util/errors.ts'

/** Takes `6.2.0`, `v6.2.0` or `v6_2_0`. Build metadata is dropped, since it has no order. */
export function parseVersion(text: string): string {
  const version = valid(text.replaceAll('_', '.'))
  if (version) return version
  throw new ShipstepError(`"${text}" is not a version`, 'Write it in full, as 6.2.0 or 6.2.0-rc.1.')
}

export function fileNameOf(version: string): string {
  return `v${version.replaceAll('.', '_')}.ts`
}

/** Returns the version in a module's file name. Tests, helpers and other files give undefined. */
export function versionOfFile(name: string): string | undefined {
  const stem = /^v(\d+_\d+_\d+(?:-[\w-]+)?)\.m?[jt]s$/.exec(name)?.[1]
  return valid(stem?.replaceAll('_', '.')) ?? undefined
}

/** The version in a path such as `v6.2.0-move-db.ts` or `6_2/index.ts`, which is no module's proper name. */
export function versionHintIn(path: string): string | undefined {
  const [, major, minor, patch = '0'] = /(?<![a-z\d])v?(\d+)[._-](\d+)(?:[._-](\d+))?/i.exec(path) ?? []
  return valid(`${major}.${minor}.${patch}`) ?? undefined
}
