import { commandLine } from '../command-line.ts'
import type { Log } from '../log.ts'
import { globalArgs, interceptedHelmfile } from './cli.ts'
import type { Flag } from './flags.ts'
import { formatFlags, maskSecretFlags, parseFlags, syncFlags } from './flags.ts'
import type { HelmArgs } from './helm-args.ts'
import { parseHelmArgs, withSyncFlags } from './helm-args.ts'
import type { Project } from './project.ts'
import { releaseCalled } from './project.ts'
import type { Release } from './state.ts'
import type { Answer, HelmCall } from './wrapper/server.ts'

export interface SyncCommand {
  args: string[]
  /** For people, without the values of `--set`. */
  display: string
}

export interface SyncSupervisor {
  log: Log
  signal: AbortSignal
  /** shipstep has created the namespaces. */
  namespacesExist: boolean
  /** What shipstep adds to a release's upgrade. */
  flagsFor: (release: Release) => Flag[]
  /** Wraps each write of Helm. The release is undefined if the helmfile did not list it beforehand. */
  around: (release: Release | undefined, call: HelmArgs, runHelm: () => Promise<number>) => Promise<number>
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
  { helm, userFlags, options }: Project,
  syncArgs: string[],
  namespacesExist = false,
): Flag[] {
  const given = [...parseFlags(syncArgs).flags, ...userFlags.filter((flag) => !isReuse(flag))]
  return syncFlags(given, { helm, forceConflicts: options.forceConflicts, namespacesExist })
}

/** `--sync-args` replaces every file's `syncArgs`. Where those differ, the wrapper gives each release its own. */
function sharedSyncArgs({ releases }: Project): string[] | undefined {
  const distinct = new Set(releases.map(({ file }) => file.syncArgs.join(' ')))
  return distinct.size <= 1 ? [...distinct] : undefined
}

export function syncCommand(project: Project, namespacesExist: boolean): SyncCommand {
  const { invocation, options } = project
  const shared = sharedSyncArgs(project)
  const flags = syncFlagsFor(shared ? project : { ...project, userFlags: [] }, shared ?? [], namespacesExist)
  // Never helmfile's own --skip-crds, with which a patched release drops CRDs from its manifest.
  const args = [
    'sync',
    `--concurrency=${options.syncConcurrency}`,
    ...invocation.needs,
    ...reuseArgs(project),
    ...(flags.length > 0 ? ['--sync-args', formatFlags(flags)] : []),
  ]
  return {
    args,
    display: commandLine(['helmfile', ...[...globalArgs(invocation), ...args].map(maskForDisplay)]),
  }
}

function maskForDisplay(word: string): string {
  return word.startsWith('--state-values-set') ? word.replace(/=.*/s, '=***') : maskSecretFlags(word)
}

export async function runSync(project: Project, supervisor: SyncSupervisor): Promise<void> {
  const { log, signal, namespacesExist } = supervisor
  const answer = async ({ args, run }: HelmCall): Promise<Answer> => {
    const call = parseHelmArgs(args)
    const release = releaseCalled(project, call)
    const added =
      release && call.verb === 'upgrade'
        ? [
            ...(sharedSyncArgs(project) ? [] : syncFlagsFor(project, release.file.syncArgs, namespacesExist)),
            ...supervisor.flagsFor(release),
          ]
        : []
    return { exitCode: await supervisor.around(release, call, () => run(withSyncFlags(args, added))) }
  }
  const { args, display } = syncCommand(project, namespacesExist)
  log.info(`$ ${display}`)
  await interceptedHelmfile(
    project.invocation,
    args,
    { helmBinary: project.helm.binary, verbs: ['upgrade', 'delete', 'uninstall'], answer },
    { signal, onLine: (line) => line.trim() && log.info(`  | ${line}`) },
  )
}
