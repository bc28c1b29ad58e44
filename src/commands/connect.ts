import { loadProject } from '../clients/helmfile/project.ts'
import { contextAdvice } from '../plan/sources/helm/helmfile/check-settings.ts'
import { openSession, type Session, type SessionConfig } from '../state/session.ts'
import { ShipstepError } from '../util/errors.ts'
import { refuseConnectionVariables } from './helm-variables.ts'

export function connect(config: SessionConfig): Promise<Session> {
  refuseConnectionVariables(config.env)
  if (config.requestTimeoutMs === 0)
    throw new ShipstepError(
      '--request-timeout cannot be 0',
      'Every request has a time limit. Give a long one.',
    )
  return openSession(config)
}

/** Connects for a command that uses the helmfile. If the current context fails, the error names the one that the helmfile asks for. */
export async function connectForHelmfile(config: SessionConfig): Promise<Session> {
  const { helmfile, env, signal } = config
  // Refuse these outside the `try`, since its `catch` would run helmfile with them.
  refuseConnectionVariables(env)
  try {
    return await connect(config)
  } catch (error) {
    if (config.context || !(error instanceof ShipstepError)) throw error
    // An error in the helmfile is ignored, since the failure to connect comes first.
    const project = await loadProject(helmfile, undefined, env, signal).catch(() => undefined)
    const advice = project && contextAdvice(project.releases, config.unpinnedCommand)
    if (!advice) throw error
    throw new ShipstepError(error.message, [error.hint, advice].filter(Boolean).join('\n'), { cause: error })
  }
}

/** Points a configuration at a sandbox. Argo CD is looked for there too, so that no live cluster is reached. */
export function withSandboxTarget(
  config: SessionConfig,
  kubeconfig: string,
  context: string | undefined,
): SessionConfig {
  return {
    ...config,
    kubeconfig,
    context,
    unpinnedCommand: context ? undefined : config.unpinnedCommand,
    helmfile: { ...config.helmfile, kubeContext: context },
    argocd: { ...config.argocd, context: undefined },
  }
}
