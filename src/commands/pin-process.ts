import { accessSync, constants } from 'node:fs'
import { devNull, tmpdir } from 'node:os'
import { helmfileVariables } from '../clients/helmfile/project.ts'
import { withKubeconfig, withPinnedEnv } from '../clients/kube/child-env.ts'
import type { Session } from '../state/session.ts'

/**
 * Runs `work` with this process's environment pinned to the session's cluster, so that any program which a module
 * starts reaches that one.
 */
export function withProcessPinned<T>({ kube, env, helmfile }: Session, work: () => Promise<T>): Promise<T> {
  const base = { ...env, ...helmfileVariables(helmfile) }
  const pinned = (variables: NodeJS.ProcessEnv): Promise<T> => {
    replaceProcessEnv(variables)
    return work()
  }
  // Without a temporary folder steps can still run. Their children then get no kubeconfig, rather than the wrong one.
  return isWritable(tmpdir())
    ? withPinnedEnv(kube.context, base, pinned)
    : pinned(withKubeconfig(base, devNull))
}

export function replaceProcessEnv(variables: NodeJS.ProcessEnv): void {
  for (const name of Object.keys(process.env)) if (!(name in variables)) delete process.env[name]
  Object.assign(process.env, variables)
}

function isWritable(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK)
    return true
  } catch {
    return false
  }
}
