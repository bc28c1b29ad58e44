import valid from 'semver/functions/valid.js'
import { ShipstepError } from '../errors.ts'

/** Takes `6.2.0`, `v6.2.0` or `v6_2_0`. Build metadata is dropped, since it has no order. */
export function parseVersion(text: string): string {
  const version = valid(text.replaceAll('_', '.'))
  if (version) return version
  throw new ShipstepError(`"${text}" is not a version`, 'Write it in full, as 6.2.0 or 6.2.0-rc.1.')
}

export function fileNameOf(version: string): string {
  return `v${version.replaceAll('.', '_')}.ts`
}

/** Undefined for tests, helpers and whatever else lies beside the modules. */
export function versionOfFile(name: string): string | undefined {
  const stem = /^v(\d+_\d+_\d+(?:-[\w-]+)?)\.m?[jt]s$/.exec(name)?.[1]
  return valid(stem?.replaceAll('_', '.')) ?? undefined
}

/** A name such as `v6.2.0.ts`, which is surely meant for a module and must not be passed over in silence. */
export function isMisnamedModule(name: string): boolean {
  return !versionOfFile(name) && /^v?\d+([._-]\d+){1,2}(-(rc|alpha|beta)[._]?\d*)?\.[cm]?[jt]s$/i.test(name)
}
