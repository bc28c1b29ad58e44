import { existsSync, statSync } from 'node:fs'
import { dirname, join, relative, resolve } from 'node:path'
import { type NamespacedName, namespacedName } from '../../objects/object.ts'
import { ShipstepError } from '../../util/errors.ts'
import { awaitAll } from '../../util/time.ts'
import type { HelmArgs } from '../helm/args.ts'
import { findHelm, type Helm, identifyHelm } from '../helm/binary.ts'
import { type HelmFlag, parseHelmfileArgs } from '../helm/flags.ts'
import type { PinnedContext } from '../kube/kubeconfig.ts'
import { HelmfileError, type Invocation, runHelmfile } from './cli.ts'
import type { HelmfileOptions } from './options.ts'
import { type DeclaredRelease, parseReleases, withNeeds } from './state.ts'

/** A helmfile as it will be synced: its selected releases, and the Helm that will really run. */
export interface Project {
  invocation: Invocation
  helm: Helm
  releases: DeclaredRelease[]
  /** The selected releases, including those whose condition is off. */
  listed: NamespacedName[]
  userFlags: HelmFlag[]
  options: HelmfileOptions
  /**
   * Needs are included, and two enabled releases have the same name and namespace, so no selector can tell them apart.
   */
  hasNamesakes?: boolean
}

const DEFAULT_FILES = ['helmfile.yaml', 'helmfile.yaml.gotmpl', 'helmfile.d']
const EVERY_RELEASE = 'name!=_'
const NEEDS_FLAGS = { direct: '--include-needs', transitive: '--include-transitive-needs' }

/** The helmfile that helmfile itself would take. */
export function defaultHelmfile(env: NodeJS.ProcessEnv): string | undefined {
  return env.HELMFILE_FILE_PATH || DEFAULT_FILES.find((file) => existsSync(file))
}

export function requireHelmfile(named: string | undefined, env: NodeJS.ProcessEnv): string {
  const file = named ?? defaultHelmfile(env)
  if (file && existsSync(file)) return file
  throw new ShipstepError(
    file ? `The helmfile ${file} does not exist` : `This folder has no ${DEFAULT_FILES.join(' or ')}`,
    'Name one with -f. If something else deploys, pass --no-sync to up or run, and paths to check.',
  )
}

/** Finds the same helmfile in an older checkout of the project. */
export function findOlderHelmfile({ file }: HelmfileOptions, env: NodeJS.ProcessEnv, folder: string): string {
  const named = file ?? env.HELMFILE_FILE_PATH
  const candidates = (named ? [relative('.', named)] : DEFAULT_FILES).map((name) => join(folder, name))
  const found = candidates.find((candidate) => existsSync(candidate))
  if (found && resolve(found) !== resolve(named ?? '')) return found
  throw new ShipstepError(
    `${folder} has no ${named ?? DEFAULT_FILES.join(' or ')}`,
    'Name the folder of the older project, which corresponds to the current folder.',
  )
}

export function environmentOf({ environment }: HelmfileOptions, env: NodeJS.ProcessEnv): string {
  return environment ?? (env.HELMFILE_ENVIRONMENT || 'default')
}

/** The variables by which a helmfile that a step starts takes this run's file, environment and Helm. */
export function helmfileVariables({ file, environment, helmBinary }: HelmfileOptions): NodeJS.ProcessEnv {
  return {
    ...(file && { HELMFILE_FILE_PATH: resolve(file) }),
    ...(environment && { HELMFILE_ENVIRONMENT: environment }),
    ...(helmBinary && { HELMFILE_HELM_BINARY: helmBinary.includes('/') ? resolve(helmBinary) : helmBinary }),
  }
}

export function buildInvocation(
  options: HelmfileOptions,
  context: PinnedContext | undefined,
  env: NodeJS.ProcessEnv,
): Invocation {
  const { selectors, stateValues, skipDeps, includeNeeds } = options
  return {
    file: resolve(requireHelmfile(options.file, env)),
    environment: environmentOf(options, env),
    helmBinary: options.helmBinary && findHelm(options.helmBinary, '.', env),
    needs: includeNeeds ? [NEEDS_FLAGS[includeNeeds]] : [],
    selectors,
    stateValues,
    skipDeps,
    context,
    env,
  }
}

export async function loadProject(
  options: HelmfileOptions,
  context: PinnedContext | undefined,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal | undefined,
): Promise<Project> {
  const userFlags = parseSyncArgs(options.syncArgs)
  const plain = buildInvocation(options, context, env)
  const kubeContext = options.kubeContext ?? env.HELMFILE_KUBE_CONTEXT
  // Which Helm it is shows only after the build, so the likely one is identified meanwhile.
  const identifyLikely = async (): Promise<Helm> =>
    identifyHelm(plain.helmBinary ?? findHelm('helm', '.', env), env, signal)
  const [selection, likely] = await awaitAll([
    readSelection(plain, userFlags, signal),
    identifyLikely().catch(() => undefined),
  ])
  const { invocation, releases, ...rest } = kubeContext
    ? await readSelectionInContext(selection, kubeContext, userFlags, signal)
    : selection
  const { file } = invocation
  const binaries = releases.map((it) => findHelm(it.file.helmBinary, folderOfRelease(invocation, it), env))
  const [helmBinary, other] = new Set(binaries)
  if (!helmBinary) {
    throw new ShipstepError(
      `Every selected release of ${file} is disabled`,
      'Check --release-selector and --environment.',
    )
  }
  if (other)
    throw new ShipstepError(`${file} uses both ${helmBinary} and ${other}`, 'Choose one with --helm-binary.')
  const helm = likely?.binary === helmBinary ? likely : await identifyHelm(helmBinary, env, signal)
  return { ...rest, invocation: { ...invocation, helmBinary }, helm, releases, userFlags, options }
}

type Selection = Pick<Project, 'invocation' | 'releases' | 'listed' | 'hasNamesakes'>

async function readSelection(
  invocation: Invocation,
  userFlags: HelmFlag[],
  signal: AbortSignal | undefined,
): Promise<Selection> {
  const { selectors, needs } = invocation
  const selected = await readDeclaredReleases(invocation, userFlags, signal)
  const readAll = async (): Promise<DeclaredRelease[]> =>
    selectors.length > 0
      ? readDeclaredReleases({ ...invocation, selectors: [] }, userFlags, signal)
      : selected
  const enabled = selected.filter(({ isEnabled }) => isEnabled)
  const all = needs.length > 0 ? await readAll() : []
  const releases = needs.length > 0 ? withNeeds(enabled, all) : enabled
  const hasNamesakes = releases.some(
    (it) => all.filter((other) => other.isEnabled && namespacedName(other) === namespacedName(it)).length > 1,
  )
  return { invocation, releases, hasNamesakes, listed: [...selected, ...releases] }
}

/**
 * Reads the selection again with `--kube-context`. That flag would silently redirect a release that names another
 * context, so such a selection is left for the rule `other-cluster` to report.
 */
async function readSelectionInContext(
  selection: Selection,
  kubeContext: string,
  userFlags: HelmFlag[],
  signal: AbortSignal | undefined,
): Promise<Selection> {
  if (selection.releases.some(({ context }) => context && context !== kubeContext)) return selection
  return readSelection({ ...selection.invocation, kubeContext }, userFlags, signal).catch(
    (error: unknown) => {
      // helmfile refuses the flag for a file with a top-level `kubeContext`, and for one that repeats a release for each
      // context.
      if (
        error instanceof HelmfileError &&
        error.outputMatches(/Cannot use option --kube-context|duplicate release/)
      )
        return selection
      throw error
    },
  )
}

/** Removes the selectors and `--kube-context`, so that helmfile lists every release with its own context. */
export function withoutSelection(invocation: Invocation): Invocation {
  return { ...invocation, selectors: [], kubeContext: undefined }
}

/** The output of `helmfile build`. It holds the environment's secrets in clear. */
export function buildStates(invocation: Invocation, signal: AbortSignal | undefined): Promise<string> {
  const build = (): Promise<string> =>
    runHelmfile(invocation, ['build'], { signal }).catch((error: unknown) => {
      const isNamesake = error instanceof HelmfileError && error.outputMatches(/duplicate release/)
      if (!isNamesake || invocation.selectors.length > 0) throw error
      // Unlike `sync`, `build` drops the releases whose condition is off only when it has a selector.
      return runHelmfile({ ...invocation, selectors: [EVERY_RELEASE] }, ['build'], { signal })
    })
  return build().catch(async (error: unknown) => {
    if (!(error instanceof HelmfileError) || invocation.skipDeps) throw error
    // `build` fetches some charts, but unlike `sync` it adds no repository and logs in to no registry.
    await runHelmfile(invocation, ['repos'], { signal }).catch(() => Promise.reject(error))
    return build()
  })
}

/** Reads the releases whose condition is on. */
export async function readEnabledReleases(
  invocation: Invocation,
  userFlags: HelmFlag[],
  signal: AbortSignal | undefined,
): Promise<DeclaredRelease[]> {
  return (await readDeclaredReleases(invocation, userFlags, signal)).filter(({ isEnabled }) => isEnabled)
}

export async function readDeclaredReleases(
  invocation: Invocation,
  userFlags: HelmFlag[],
  signal: AbortSignal | undefined,
): Promise<DeclaredRelease[]> {
  const { environment, env, context } = invocation
  const states = await buildStates(invocation, signal)
  return parseReleases(states, { environment, defaultNamespace: defaultNamespaceOf(context, env), userFlags })
}

function defaultNamespaceOf(context: PinnedContext | undefined, env: NodeJS.ProcessEnv): string {
  return env.HELM_NAMESPACE || context?.namespace || 'default'
}

/**
 * Finds the release that a Helm call belongs to. A release that is in several files is called once for each, so `done`
 * lists those already seen.
 */
export function releaseForCall(
  { releases }: Project,
  call: HelmArgs,
  done: DeclaredRelease[] = [],
): DeclaredRelease | undefined {
  return releases.find(
    (release) =>
      release.name === call.release &&
      release.declaredNamespace === call.namespace &&
      (release.installed || call.chart === '') &&
      !done.includes(release),
  )
}

/**
 * The error for a release that the plan did not see. A helmfile's templates can run programs, and so list other
 * releases each time.
 */
export function unplannedReleaseError({ release, namespace }: HelmArgs): HelmfileError {
  return new HelmfileError(
    `helmfile has come to release ${[namespace, release].filter(Boolean).join('/')}, which it did not list for the plan, so no rule has judged it`,
    'Run this again. If it happens again, have the helmfile list the same releases each time it is read.',
  )
}

function parseSyncArgs(args: string[]): HelmFlag[] {
  const { flags, mangled } = parseHelmfileArgs(args)
  const [refused] = [...args.filter((arg) => /\s/.test(arg)).map((arg) => arg.split(/[\s=]/)[0]), ...mangled]
  if (refused === undefined) return flags
  throw new ShipstepError(
    `helmfile would mangle the --sync-arg ${refused}: it splits at spaces, keeps quotes and drops stray words`,
    'Give each flag its own --sync-arg, as --flag=value without spaces.',
  )
}

/** The folder of the release's state file, from which its paths start. */
export function folderOfRelease({ file }: Invocation, release: DeclaredRelease): string {
  return dirname(resolve(statSync(file).isDirectory() ? file : dirname(file), release.file.path))
}

export function hasHooks({ releases }: Project): boolean {
  return releases.some(({ hooks }) => hooks.length > 0)
}
