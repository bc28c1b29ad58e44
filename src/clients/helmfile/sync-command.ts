import { commandLine } from '../../util/command-line.ts'
import { type Flag, formatFlags, maskSecretFlags, parseFlags, syncFlags } from '../helm/flags.ts'
import { globalArgs, type Invocation, narrowed } from './cli.ts'
import { syncConcurrencyOf } from './options.ts'
import type { Project } from './project.ts'
import type { DeclaredRelease } from './state.ts'

export interface SyncCommand {
  invocation: Invocation
  args: string[]
  /** For people, without the values of `--set`. */
  display: string
}

// Inside --sync-args it would lose to the --reset-values that helmfile adds.
function isReuse({ name, value = 'true' }: Flag): boolean {
  return name === '--reuse-values' && value === 'true'
}

export function reuseArgs({ userFlags }: Pick<Project, 'userFlags'>): string[] {
  return userFlags.some(isReuse) ? ['--reuse-values'] : []
}

/** What Helm gets in the place of these `helmDefaults.syncArgs`. */
export function syncFlagsFor(
  { helm, userFlags, options, invocation }: Project,
  syncArgs: string[],
  namespacesExist = false,
): Flag[] {
  const given = [...parseFlags(syncArgs).flags, ...userFlags.filter((flag) => !isReuse(flag))]
  const hasOwnRate = Boolean(invocation.env.HELM_QPS)
  return syncFlags(given, { helm, forceConflicts: options.forceConflicts, namespacesExist, hasOwnRate })
}

/** `--sync-args` replaces every file's `syncArgs`. Where those differ, the wrapper gives each release its own. */
function sharedSyncArgs({ releases }: Project): string[] | undefined {
  const distinct = new Set(releases.map(({ file }) => file.syncArgs.join(' ')))
  return distinct.size <= 1 ? [...distinct] : undefined
}

/** With `only`, helmfile comes to no other release, and so runs none of their hooks. */
export function syncCommand(
  project: Project,
  namespacesExist: boolean,
  only?: DeclaredRelease[],
): SyncCommand {
  const { options, releases } = project
  const invocation = only && !project.hasNamesakes ? narrowed(project.invocation, only) : project.invocation
  // `helmfile apply` runs `preapply`, and no other hook of an unchanged release that selectors cannot keep it from.
  const isApply = options.isApply && releases.some(({ hooks }) => hooks.length > 0)
  const shared = sharedSyncArgs(project)
  const flags = syncFlagsFor(shared ? project : { ...project, userFlags: [] }, shared ?? [], namespacesExist)
  // Never helmfile's own --skip-crds, with which a patched release drops CRDs from its manifest.
  const args = [
    isApply ? 'apply' : 'sync',
    `--concurrency=${syncConcurrencyOf(options)}`,
    ...invocation.needs,
    ...reuseArgs(project),
    ...(flags.length > 0 ? ['--sync-args', formatFlags(flags)] : []),
  ]
  return {
    invocation,
    args,
    display: commandLine([
      'helmfile',
      ...[...globalArgs(invocation), ...args].map((word) => maskedArgument(word)),
    ]),
  }
}

/** An argument of helmfile's or of shipstep's own, without the values that it sets. */
export function maskedArgument(word: string, previous = ''): string {
  if (/^--state-values-set(-string)?$/.test(previous)) return '***'
  return word.startsWith('--state-values-set') ? word.replace(/=.*/s, '=***') : maskSecretFlags(word)
}

/** What a release's upgrade lacks of the sync's flags, where the files differ in theirs. */
export function unsharedSyncFlags(
  project: Project,
  release: DeclaredRelease | undefined,
  namespacesExist: boolean,
): Flag[] {
  return sharedSyncArgs(project) ? [] : syncFlagsFor(project, release?.file.syncArgs ?? [], namespacesExist)
}
