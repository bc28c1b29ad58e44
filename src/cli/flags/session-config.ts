import { existsSync, statSync } from 'node:fs'
import { homedir, hostname } from 'node:os'
import { resolve } from 'node:path'
import type { HelmfileOptions } from '../../clients/helmfile/options.ts'
import type { FixOptions } from '../../repair/results.ts'
import { parseThreshold } from '../../repair/selection.ts'
import { lockTiming } from '../../state/lock/lease.ts'
import type { Session, SessionConfig } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import type { Host } from '../host.ts'
import type { FlagValues } from './flag.ts'
import type { GLOBAL_FLAGS, SELECTION_FLAGS, UPGRADE_FLAGS } from './shared.ts'

/** The flags that shape a session. A command that has no use for one does not offer it. */
export type SessionFlags = FlagValues<typeof GLOBAL_FLAGS> & Partial<FlagValues<typeof UPGRADE_FLAGS>>

export function sessionConfigOf({ terminal, env, signal }: Host, flags: SessionFlags): SessionConfig {
  const { kubeconfig, context, stateNamespace, threshold, concurrency, atRisk, manager } = flags
  return {
    log: terminal,
    secrets: terminal.secrets,
    env,
    signal,
    operator: [env.USER, hostname()].filter(Boolean).join('@'),
    kubeconfig,
    context,
    unpinnedCommand: context ? undefined : ['shipstep', ...process.argv.slice(2)],
    stateNamespace,
    requestTimeoutMs: flags.requestTimeout,
    lockTiming: lockTiming(leaseSecondsForTests(env)),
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
}

function helmfileOptionsOf(flags: SessionFlags): HelmfileOptions {
  const { stateValuesFile = [], stateValuesSet = [], stateValuesSetString = [] } = flags
  const directNeeds = flags.includeNeeds ? 'direct' : false
  return {
    file: flags.file,
    environment: flags.environment,
    helmBinary: flags.helmBinary,
    kubeContext: flags.context,
    syncConcurrency: flags.syncConcurrency,
    stateValues: [
      // Make the path absolute, since helmfile would look for the file beside each state file.
      ...stateValuesFile.map((path) => `--state-values-file=${existsSync(path) ? resolve(path) : path}`),
      ...stateValuesSet.map((values) => `--state-values-set=${values}`),
      ...stateValuesSetString.map((values) => `--state-values-set-string=${values}`),
    ],
    includeNeeds: flags.includeTransitiveNeeds ? 'transitive' : directNeeds,
    forceConflicts: flags.forceConflicts ?? false,
    skipCrds: flags.skipCrds ?? false,
    skipDeps: flags.skipDeps ?? false,
    selectors: flags.releaseSelector ?? [],
    syncArgs: flags.syncArg ?? [],
  }
}

export function selectionOf(flags: FlagValues<typeof SELECTION_FLAGS>): FixOptions {
  const { kind, namespace, selector, threshold, includeStripped, manager } = flags
  return { kinds: kind, namespaces: namespace, selector, threshold, includeStripped, manager }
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

function leaseSecondsForTests({ SHIPSTEP_TEST_LEASE_SECONDS: text }: NodeJS.ProcessEnv): number | undefined {
  if (!text) return undefined
  if (/^([5-9]|[1-9]\d)$/.test(text)) return Number(text)
  throw new ShipstepError(
    `SHIPSTEP_TEST_LEASE_SECONDS cannot be "${text}"`,
    'Give a whole number from 5 to 99, or unset it.',
  )
}
