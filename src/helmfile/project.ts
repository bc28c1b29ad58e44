import { existsSync, statSync } from 'node:fs'
import { delimiter, dirname, join, resolve } from 'node:path'
import { runChild } from '../child.ts'
import { ShipstepError } from '../errors.ts'
import type { PinnedContext } from '../kube/kubeconfig.ts'
import { helmfile, type Invocation } from './cli.ts'
import { type Flag, parseFlags } from './flags.ts'
import { parseReleases, type Release } from './state.ts'

export interface HelmfileOptions {
  file?: string
  environment?: string
  helmBinary?: string
  selectors: string[]
  syncArgs: string[]
  syncConcurrency: number
  forceConflicts: boolean
  skipCrds: boolean
}

/** A helmfile as it will be synced: its selected releases, and the Helm that will really run. */
export interface Project {
  invocation: Invocation
  helm: { version: string; major: number }
  releases: Release[]
  userFlags: Flag[]
  options: HelmfileOptions
}

const DEFAULT_FILES = ['helmfile.yaml', 'helmfile.yaml.gotmpl', 'helmfile.d']

/** The helmfile in the current folder, in helmfile's own order of preference. */
export function defaultHelmfile(): string | undefined {
  return DEFAULT_FILES.find((file) => existsSync(file))
}

export function requireHelmfile(file = defaultHelmfile()): string {
  if (file && existsSync(file)) return file
  throw new ShipstepError(
    file ? `The helmfile ${file} does not exist` : `This folder has no ${DEFAULT_FILES.join(' or ')}`,
    'Name one with -f. If something else deploys, pass --no-sync to up or run, and paths to check.',
  )
}

export async function loadProject(
  options: HelmfileOptions,
  context: PinnedContext | undefined,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal | undefined,
): Promise<Project> {
  const file = requireHelmfile(options.file)
  const userFlags = parseSyncArgs(options.syncArgs)
  const environment = options.environment ?? (env.HELMFILE_ENVIRONMENT || 'default')
  // Always an absolute path: helmfile takes `-b helm` for no choice, and resolves others from its own folder.
  const chosen = options.helmBinary && findProgram(options.helmBinary, '.', env)
  const invocation = {
    file: resolve(file),
    environment,
    selectors: options.selectors,
    helmBinary: chosen,
    context,
    env,
  }

  const build = await helmfile(invocation, ['build'], { signal })
  const list = await helmfile(invocation, ['list', '--skip-charts', '--output=json'], { signal })
  const defaultNamespace = env.HELM_NAMESPACE || context?.namespace || 'default'
  const releases = parseReleases(build, list, { environment, defaultNamespace, userFlags })

  const folder = statSync(file).isDirectory() ? file : dirname(file)
  const binaries = releases.map(({ file }) =>
    findProgram(file.helmBinary, dirname(resolve(folder, file.path)), env),
  )
  const [helmBinary, other] = new Set(binaries)
  if (!helmBinary) {
    throw new ShipstepError(
      `Every selected release of ${file} is disabled`,
      'Check --release-selector and --environment.',
    )
  }
  if (other)
    throw new ShipstepError(`${file} uses both ${helmBinary} and ${other}`, 'Choose one with --helm-binary.')
  const helm = await helmVersion(helmBinary, env, signal)
  return { invocation: { ...invocation, helmBinary }, helm, releases, userFlags, options }
}

function parseSyncArgs(args: string[]): Flag[] {
  const { flags, mangled } = parseFlags(args)
  const [refused] = [...args.filter((arg) => /\s/.test(arg)).map((arg) => arg.split(/[\s=]/)[0]), ...mangled]
  if (refused === undefined) return flags
  throw new ShipstepError(
    `helmfile would mangle the --sync-arg ${refused}: it splits at spaces, keeps quotes and drops stray words`,
    'Give each flag its own --sync-arg, as --flag=value without spaces.',
  )
}

function findProgram(name: string, folder: string, env: NodeJS.ProcessEnv): string {
  const places = name.includes('/')
    ? [resolve(folder, name)]
    : (env.PATH ?? '').split(delimiter).map((entry) => resolve(join(entry, name)))
  const found = places.find((path) => statSync(path, { throwIfNoEntry: false })?.isFile())
  if (!found)
    throw new ShipstepError(`Cannot find Helm as ${name}`, 'Install it, or name it with --helm-binary.')
  return found
}

async function helmVersion(
  binary: string,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal | undefined,
): Promise<Project['helm']> {
  const { stdout } = await runChild(binary, ['version', '--short'], {
    env,
    signal,
    interrupt: 'group',
    graceMs: 1000,
  })
  const [, version, major] = /^v?(([34])\.\d+(?:\.\d+)?)/m.exec(stdout) ?? []
  if (!version)
    throw new ShipstepError(`${binary} is neither Helm 3 nor Helm 4`, 'Name one of those with --helm-binary.')
  return { version, major: Number(major) }
}
