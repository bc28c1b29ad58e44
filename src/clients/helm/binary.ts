import { statSync } from 'node:fs'
import { delimiter, join, resolve } from 'node:path'
import gte from 'semver/functions/gte.js'
import { type ChildOptions, type ChildResult, runChild } from '../../util/child.ts'
import { ShipstepError } from '../../util/errors.ts'
import { withGcTuning } from '../kube/child-env.ts'

/** The Helm binary that helmfile will run. */
export interface Helm {
  binary: string
  version: string
  major: number
  /** What `helm version --short` prints. */
  printedVersion: string
}

export const SERVER_DRY_RUN_SINCE = '3.13.0'
export const TAKES_OWNERSHIP_SINCE = '3.17.0'

export function supports({ version }: Pick<Helm, 'version'>, since: string): boolean {
  return gte(version, since)
}

/** Whether this Helm deletes an object when only its API version changes (helm/helm#31768). */
export function deletesOnApiVersionChange(helm: Helm): boolean {
  return supports(helm, '4.0.0') && !supports(helm, '4.1.1')
}

/**
 * Whether this Helm is known to ask for an API version's kinds just before each `lookup`, and at no other time in a
 * render. That is how `pkg/engine/lookup_func.go` works up to 4.3.
 */
export function announcesLookups(helm: Helm): boolean {
  return !supports(helm, '4.4.0')
}

/**
 * Resolves Helm to an absolute path, since helmfile ignores `-b helm`, and resolves a relative path from its own
 * folder.
 */
export function findHelm(name: string, folder: string, env: NodeJS.ProcessEnv): string {
  const places = name.includes('/')
    ? [resolve(folder, name)]
    : (env.PATH ?? '').split(delimiter).map((entry) => resolve(join(entry, name)))
  const found = places.find((path) => statSync(path, { throwIfNoEntry: false })?.isFile())
  if (!found)
    throw new ShipstepError(`Cannot find Helm as ${name}`, 'Install it, or name it with --helm-binary.')
  return found
}

export async function identifyHelm(
  binary: string,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal | undefined,
): Promise<Helm> {
  const { stdout } = await runReadOnlyHelm(binary, ['version', '--short'], { env, signal })
  const [, major, minor, patch = '0'] = /^v?([34])\.(\d+)(?:\.(\d+))?/m.exec(stdout) ?? []
  if (!major)
    throw new ShipstepError(`${binary} is neither Helm 3 nor Helm 4`, 'Name one of those with --helm-binary.')
  return {
    binary,
    version: `${major}.${minor}.${patch}`,
    major: Number(major),
    printedVersion: stdout.trimEnd(),
  }
}

/** Runs a Helm command that writes nothing, and so can be stopped after a second. */
export function runReadOnlyHelm(
  binary: string,
  args: string[],
  options: Pick<ChildOptions, 'env' | 'signal' | 'input' | 'cwd' | 'subject'>,
): Promise<ChildResult> {
  return runChild(binary, args, {
    ...options,
    env: withGcTuning(options.env),
    interrupt: 'group',
    graceMs: 1000,
  })
}
