import { existsSync } from 'node:fs'
import { hostname } from 'node:os'
import { resolve } from 'node:path'
import type { HelmfileOptions } from '../clients/helmfile/options.ts'
import type { AtRiskPolicy } from '../objects/fields/at-risk.ts'
import type { SessionRuntime } from '../state/session.ts'
import type { Host } from './host.ts'

/** The flags that shape a session. A command that has no use for one does not offer it. */
export interface SessionFlags {
  kubeconfig?: string
  context?: string
  stateNamespace: string
  requestTimeout: number
  threshold?: string
  concurrency?: number
  atRisk?: AtRiskPolicy
  manager?: string
  file?: string
  environment?: string
  helmBinary?: string
  releaseSelector?: string[]
  stateValuesSet?: string[]
  stateValuesSetString?: string[]
  stateValuesFile?: string[]
  skipDeps?: boolean
  includeNeeds?: boolean
  includeTransitiveNeeds?: boolean
  syncArg?: string[]
  syncConcurrency?: number
  forceConflicts?: boolean
  skipCrds?: boolean
  argocdContext?: string
  argocdDestination?: string[]
  argocdNamespace?: string[]
  ownApplication?: string
  repo?: string[]
}

export function helmfileOptionsOf(flags: SessionFlags): HelmfileOptions {
  const { file, environment, helmBinary, syncConcurrency, forceConflicts = false, skipCrds = false } = flags
  const lists = { selectors: flags.releaseSelector ?? [], syncArgs: flags.syncArg ?? [] }
  const stateValues = [
    // helmfile would look for it beside each state file.
    ...(flags.stateValuesFile ?? []).map(
      (path) => `--state-values-file=${existsSync(path) ? resolve(path) : path}`,
    ),
    ...(flags.stateValuesSet ?? []).map((values) => `--state-values-set=${values}`),
    ...(flags.stateValuesSetString ?? []).map((values) => `--state-values-set-string=${values}`),
  ]
  const includeNeeds = flags.includeTransitiveNeeds ? 'transitive' : flags.includeNeeds ? 'direct' : false
  const switches = {
    forceConflicts,
    skipCrds,
    skipDeps: flags.skipDeps ?? false,
  }
  const names = { file, environment, helmBinary, kubeContext: flags.context }
  return { ...names, syncConcurrency, stateValues, includeNeeds, ...switches, ...lists }
}

export function sessionRuntime({ terminal, env, signal, rehearsal }: Host): SessionRuntime {
  return {
    log: terminal,
    secrets: terminal.secrets,
    env,
    signal,
    rehearsal,
    operator: [env.USER, hostname()].filter(Boolean).join('@'),
  }
}
