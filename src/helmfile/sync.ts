import { commandLine } from '../command-line.ts'
import type { Log } from '../log.ts'
import { globalArgs, HelmfileError, helmfile, type Invocation } from './cli.ts'
import { type Flag, formatFlags, maskSecretFlags, parseFlags, syncFlags } from './flags.ts'
import type { Project } from './project.ts'

export interface SyncCommand {
  invocation: Invocation
  args: string[]
  /** For people, without the values of `--set`. */
  display: string
}

/** One command; or one for each file if their `syncArgs` differ, since `--sync-args` replaces them all. */
export function syncCommands(
  { invocation, helm, releases, userFlags, options }: Project,
  namespacesExist: boolean,
): SyncCommand[] {
  // Inside --sync-args it would lose to the --reset-values that helmfile adds.
  const isReuse = ({ name, value = 'true' }: Flag): boolean => name === '--reuse-values' && value === 'true'
  const command = (file: string, syncArgs: string[]): SyncCommand => {
    const given = [...parseFlags(syncArgs).flags, ...userFlags.filter((flag) => !isReuse(flag))]
    const flags = syncFlags(given, {
      helmMajor: helm.major,
      forceConflicts: options.forceConflicts,
      namespacesExist,
    })
    const args = [
      'sync',
      `--concurrency=${options.syncConcurrency}`,
      // shipstep has applied them, or was told to leave them. Helm 4 would apply them over what is there.
      '--skip-crds',
      ...(userFlags.some(isReuse) ? ['--reuse-values'] : []),
      '--sync-args',
      formatFlags(flags),
    ]
    const own = { ...invocation, file }
    return {
      invocation: own,
      args,
      display: commandLine(['helmfile', ...globalArgs(own), ...args.map(maskSecretFlags)]),
    }
  }

  const files = [...new Set(releases.map(({ file }) => file))]
  if (new Set(files.map(({ syncArgs }) => syncArgs.join(' '))).size <= 1)
    return [command(invocation.file, files[0]?.syncArgs ?? [])]
  if (files.some(({ isNested }) => isNested)) {
    throw new HelmfileError(
      `The nested helmfiles of ${invocation.file} have different helmDefaults.syncArgs, and one --sync-args would replace them all`,
      'Give them the same syncArgs, or run shipstep on each with -f.',
    )
  }
  return files.map(({ path, syncArgs }) => command(path, syncArgs))
}

export async function runSync(
  commands: SyncCommand[],
  log: Log,
  signal: AbortSignal | undefined,
): Promise<void> {
  for (const { invocation, args, display } of commands) {
    log.info(`$ ${display}`)
    await helmfile(invocation, args, { signal, onLine: (line) => line.trim() && log.info(`  | ${line}`) })
  }
}
