import { statSync } from 'node:fs'
import { homedir } from 'node:os'
import { resolve } from 'node:path'
import { loadProject } from '../clients/helmfile/project.ts'
import { contextAdvice } from '../plan/sources/helm/helmfile/check-settings.ts'
import { parseThreshold } from '../repair/selection.ts'
import { lockTiming } from '../state/lock/lease.ts'
import { openSession, type Session } from '../state/session.ts'
import { ShipstepError } from '../util/errors.ts'
import { refuseConnectionVariables } from './helm-variables.ts'
import type { Host } from './host.ts'
import { helmfileOptionsOf, type SessionFlags, sessionRuntime } from './session-flags.ts'

export function connect(host: Host, flags: SessionFlags): Promise<Session> {
  const { kubeconfig, context, stateNamespace, requestTimeout, threshold, concurrency, atRisk, manager } =
    flags
  refuseConnectionVariables(host.env)
  if (requestTimeout === 0)
    throw new ShipstepError(
      '--request-timeout cannot be 0',
      'Every request has a time limit. Give a long one.',
    )
  const options = {
    kubeconfig,
    context,
    unpinnedCommand: unpinnedCommandOf(flags),
    stateNamespace,
    requestTimeoutMs: requestTimeout,
    lockTiming: lockTiming(Number(host.env.SHIPSTEP_TEST_LEASE_SECONDS) || undefined),
    helmfile: helmfileOptionsOf(flags),
    argocd: {
      context: flags.argocdContext,
      namespaces: flags.argocdNamespace ?? [],
      destinations: flags.argocdDestination ?? [],
      ownApplication: flags.ownApplication,
    },
    clones: (flags.repo ?? []).map(parseClone),
    overrides: {
      ...(threshold && { threshold: parseThreshold(threshold) }),
      ...(concurrency && { concurrency }),
      ...(atRisk && { atRisk }),
      ...(manager && { manager }),
    },
  }
  return openSession(options, sessionRuntime(host))
}

/** The current context may be none, or long gone, while the helmfile knows which is meant. */
export async function connectForHelmfile(host: Host, flags: SessionFlags): Promise<Session> {
  // Outside the `try`, whose second look would run helmfile.
  refuseConnectionVariables(host.env)
  try {
    return await connect(host, flags)
  } catch (error) {
    if (flags.context || !(error instanceof ShipstepError)) throw error
    // Whatever is wrong with the helmfile, the failure to connect comes first.
    const project = await loadProject(helmfileOptionsOf(flags), undefined, host.env, host.signal).catch(
      () => undefined,
    )
    const advice = project && contextAdvice(project.releases, unpinnedCommandOf(flags))
    throw advice
      ? new ShipstepError(error.message, [error.hint, advice].filter(Boolean).join('\n'), { cause: error })
      : error
  }
}

function parseClone(text: string): Session['clones'][number] {
  const [, url, written] = /^([^=]+)=(.+)$/s.exec(text) ?? []
  if (!url || !written)
    throw new ShipstepError(
      '--repo takes URL=DIR',
      "Give an Application's repoURL, an equals sign, and the folder of your clone.",
    )
  // A shell does not expand a tilde in the middle of a word.
  const folder = resolve(written.replace(/^~(?=\/|$)/, homedir()))
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory())
    throw new ShipstepError(`--repo names ${written}, which is no folder`, 'Check the path.')
  return { url, folder }
}

function unpinnedCommandOf({ context }: SessionFlags): string[] | undefined {
  return context ? undefined : ['shipstep', ...process.argv.slice(2)]
}
