import { ShipstepError } from '../errors.ts'
import { parseThreshold } from '../repair/selection.ts'
import { openSession, type Session } from '../session/session.ts'
import type { Host } from './host.ts'
import type { SessionFlags } from './session-flags.ts'
import { helmfileOptionsOf, surroundingsOf } from './session-flags.ts'

export function connect(host: Host, flags: SessionFlags): Promise<Session> {
  const { kubeconfig, context, stateNamespace, requestTimeout, threshold, concurrency, atRisk, manager } =
    flags
  if (requestTimeout === 0)
    throw new ShipstepError(
      '--request-timeout cannot be 0',
      'Every request has a time limit. Give a long one.',
    )
  const options = {
    kubeconfig,
    context,
    stateNamespace,
    requestTimeoutMs: requestTimeout,
    helmfile: helmfileOptionsOf(flags),
    argocd: {
      context: flags.argocdContext,
      namespaces: flags.argocdNamespace ?? [],
      destinations: flags.argocdDestination ?? [],
      ownApplication: flags.ownApplication,
    },
    overrides: {
      ...(threshold && { threshold: parseThreshold(threshold) }),
      ...(concurrency && { concurrency }),
      ...(atRisk && { atRisk }),
      ...(manager && { manager }),
    },
  }
  return openSession(options, surroundingsOf(host))
}
