import { type ChildResult, runChild } from '../util/child.ts'

export interface GitOptions {
  env: NodeJS.ProcessEnv
  signal: AbortSignal
}

/** Runs Git in a folder. A failure is returned and not thrown, since Git answers many questions by its exit code. */
export function runGit(folder: string, args: string[], { env, signal }: GitOptions): Promise<ChildResult> {
  // Interrupt the whole group, since a filter that Git has started would otherwise go on.
  return runChild('git', ['-C', folder, ...args], { env, signal, interrupt: 'group', graceMs: 1000 })
}

/** Reads the commit that is checked out in a folder, and whether a tracked file has changed since. */
export async function readCommit(
  folder: string,
  options: GitOptions,
): Promise<{ id: string; isModified: boolean } | undefined> {
  const args = [
    '--no-optional-locks',
    'status',
    '--porcelain=v2',
    '--branch',
    '--no-ahead-behind',
    '--untracked-files=no',
  ]
  const { stdout } = await runGit(folder, args, options)
  const id = /^# branch\.oid ([\da-f]+)$/m.exec(stdout)?.[1]
  return id ? { id, isModified: /^[^#]/m.test(stdout) } : undefined
}
