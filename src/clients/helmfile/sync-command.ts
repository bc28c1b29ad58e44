import { shellCommand } from '../../util/text.ts'
import { formatFlags, type HelmFlag, maskSecretFlags, parseHelmfileArgs, syncFlags } from '../helm/flags.ts'
import { globalArgs, type Invocation, selectOnly } from './cli.ts'
import { syncConcurrencyOf } from './options.ts'
import type { Project } from './project.ts'
import type { DeclaredRelease } from './state.ts'

export interface SyncCommand {
  invocation: Invocation
  args: string[]
  /** The command line to show to users, without the values of `--set`. */
  display: string
}

// Whether the flag is `--reuse-values`. That goes to helmfile itself, since inside --sync-args it would lose to the
// --reset-values that helmfile adds.
function isReuse({ name, value = 'true' }: HelmFlag): boolean {
  return name === '--reuse-values' && value === 'true'
}

export function reuseArgs({ userFlags }: Pick<Project, 'userFlags'>): string[] {
  return userFlags.some(isReuse) ? ['--reuse-values'] : []
}

/** Returns the flags that Helm gets instead of these `helmDefaults.syncArgs`. */
export function syncFlagsFor(
  { helm, userFlags, options, invocation }: Project,
  syncArgs: string[],
  namespacesExist = false,
): HelmFlag[] {
  const given = [...parseHelmfileArgs(syncArgs).flags, ...userFlags.filter((flag) => !isReuse(flag))]
  const hasOwnRate = Boolean(invocation.env.HELM_QPS)
  return syncFlags(given, { helm, forceConflicts: options.forceConflicts, namespacesExist, hasOwnRate })
}

/**
 * Returns the `syncArgs` if all state files have the same. `--sync-args` replaces those of every file, so otherwise
 * the wrapper adds each release's own.
 */
function sharedSyncArgs({ releases }: Project): string[] | undefined {
  const distinct = new Set(releases.map(({ file }) => file.syncArgs.join(' ')))
  return distinct.size <= 1 ? [...distinct] : undefined
}

/**
 * Builds the helmfile command of a sync. With `only`, helmfile sees no other release, and so runs none of their hooks.
 */
export function syncCommand(
  project: Project,
  namespacesExist: boolean,
  only?: DeclaredRelease[],
): SyncCommand {
  const { options, releases } = project
  const invocation = only && !project.hasNamesakes ? selectOnly(project.invocation, only) : project.invocation
  // Only `helmfile apply` runs `preapply` hooks. It also skips the other hooks of an unchanged release that selectors
  // cannot exclude.
  const isApply = options.isApply && releases.some(({ hooks }) => hooks.length > 0)
  const shared = sharedSyncArgs(project)
  const flags = syncFlagsFor(shared ? project : { ...project, userFlags: [] }, shared ?? [], namespacesExist)
  // helmfile's own --skip-crds is never passed, since it makes a patched release drop CRDs from its manifest.
  const args = [
    isApply ? 'apply' : 'sync',
    `--concurrency=${syncConcurrencyOf(project)}`,
    ...invocation.needs,
    ...reuseArgs(project),
    ...(flags.length > 0 ? ['--sync-args', formatFlags(flags)] : []),
  ]
  return {
    invocation,
    args,
    display: shellCommand([
      'helmfile',
      ...[...globalArgs(invocation), ...args].map((word) => maskArgument(word)),
    ]),
  }
}

/** Hides the values in one command-line argument of helmfile or shipstep. */
export function maskArgument(word: string, previous = ''): string {
  if (/^--state-values-set(-string)?$/.test(previous)) return '***'
  return word.startsWith('--state-values-set') ? word.replace(/=.*/s, '=***') : maskSecretFlags(word)
}

/**
 * Returns the sync flags that the wrapper must add to a release's upgrade, when the state files differ in their
 * `syncArgs`.
 */
export function unsharedSyncFlags(
  project: Project,
  release: DeclaredRelease | undefined,
  namespacesExist: boolean,
): HelmFlag[] {
  return sharedSyncArgs(project) ? [] : syncFlagsFor(project, release?.file.syncArgs ?? [], namespacesExist)
}
