import { commandLine } from '../command-line.ts'
import type { HelmArgs } from '../helm/args.ts'
import { parseHelmArgs, withSyncFlags } from '../helm/args.ts'
import type { Flag } from '../helm/flags.ts'
import { formatFlags, maskSecretFlags, parseFlags, syncFlags } from '../helm/flags.ts'
import type { Answer, HelmCall, HelmOutcome, Passage } from '../helm/wrapper/server.ts'
import type { Log } from '../log.ts'
import { globalArgs, interceptedHelmfile } from './cli.ts'
import type { Project } from './project.ts'
import { releaseCalled, unlistedRelease } from './project.ts'
import type { DeclaredRelease } from './state.ts'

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
  flagsFor: (release: DeclaredRelease, call: HelmArgs) => Flag[]
  /** Wraps each write of Helm, and gives its exit code. */
  around: (
    release: DeclaredRelease,
    call: HelmArgs,
    runHelm: (passage: Passage) => Promise<HelmOutcome>,
  ) => Promise<number>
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
  const done: DeclaredRelease[] = []
  const answer = async ({ args, run }: HelmCall): Promise<Answer> => {
    const call = parseHelmArgs(args)
    const release = releaseCalled(project, call, done)
    if (!release || leadsElsewhere(args, project.invocation.context?.name)) throw unlistedRelease(call)
    const added =
      call.verb === 'upgrade'
        ? [
            ...(sharedSyncArgs(project) ? [] : syncFlagsFor(project, release.file.syncArgs, namespacesExist)),
            ...supervisor.flagsFor(release, call),
          ]
        : []
    const exitCode = await supervisor.around(release, call, (passage) =>
      run(withSyncFlags(args, added), passage),
    )
    if (exitCode === 0 && completes(call, release)) done.push(release)
    return { exitCode }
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

/** A reinstall's uninstall is not yet its sync. */
export function completes({ verb }: HelmArgs, { installed }: DeclaredRelease): boolean {
  return (verb === 'upgrade') === installed
}

/** The helmfile named no other cluster when it was read for the plan. With these flags, Helm would go round the gate. */
function leadsElsewhere(args: string[], context: string | undefined): boolean {
  return parseFlags(args).flags.some(
    ({ name, value }) =>
      /^--kube(config|-apiserver)$/.test(name) || (name === '--kube-context' && value !== context),
  )
}
