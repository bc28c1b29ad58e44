import { statSync } from 'node:fs'
import { dirname } from 'node:path'
import { execa } from 'execa'
import { readIdentity } from '../clients/kube/permissions.ts'
import type { RunRecord } from '../state/ledger/run-record.ts'
import type { Session } from '../state/session.ts'

export type Origin = Pick<RunRecord, 'user' | 'commit'>

const GIT_TIMEOUT_MS = 10_000

/** Who runs this, and from which commit, as far as the API server and Git will say. */
export async function originOf({ kube, env, helmfile: { file = '.' } }: Session): Promise<Origin> {
  const cwd = statSync(file, { throwIfNoEntry: false })?.isDirectory() ? file : dirname(file)
  const git = execa({ cwd, env, extendEnv: false, reject: false, timeout: GIT_TIMEOUT_MS })
  const [identity, { stdout = '' }] = await Promise.all([
    readIdentity(kube),
    git`git --no-optional-locks status --porcelain=v2 --branch --no-ahead-behind --untracked-files=no`,
  ])
  const id = /^# branch\.oid ([\da-f]+)$/m.exec(stdout)?.[1]
  return { user: identity?.username, commit: id ? { id, isModified: /^[^#]/m.test(stdout) } : undefined }
}
