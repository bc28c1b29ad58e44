import { isDeepStrictEqual } from 'node:util'
import { type Application, type Operation, prunesByItself, syncOptionsOf } from './application.ts'

const INFO_NAME = 'shipstep'

export function isOperating({ operation, status }: Application): boolean {
  return Boolean(operation) || /^(Running|Terminating)$/.test(status?.operationState?.phase ?? '')
}

/** Argo CD's API server copies the spec's options into an operation. Through Kubernetes, nobody else does. */
export function syncOperation(application: Application, id: string, prune: boolean): Operation {
  return {
    initiatedBy: { username: 'shipstep' },
    info: [{ name: INFO_NAME, value: id }],
    sync: { syncOptions: syncOptionsOf(application), prune },
  }
}

export function isOurs(operation: Operation | undefined, id: string): boolean {
  return operation?.info?.some(({ name, value }) => name === INFO_NAME && value === id) ?? false
}

/**
 * How the operation with this id stands. Starting it cleared the old state, so no state is from before. Self-heal
 * can follow it at once, and wipe its result before anybody has seen it: then that sync's result counts instead.
 */
export function operationOutcome(
  application: Application,
  id: string,
): 'running' | 'succeeded' | 'failed' | 'superseded' {
  const state = application.status?.operationState
  if (isOurs(state?.operation, id) && state?.phase === 'Succeeded') return 'succeeded'
  const latest = application.operation ?? state?.operation
  if (!isOurs(latest, id) && !latest?.initiatedBy?.automated) return 'superseded'
  if (isOperating(application)) return 'running'
  return state?.phase === 'Succeeded' ? 'succeeded' : 'failed'
}

export function isFailing({ status }: Application): boolean {
  const { phase = '', message = '' } = status?.operationState ?? {}
  return ['Failed', 'Error'].includes(phase) || message.includes('Retrying attempt')
}

export function hasFailedMigration({ status }: Application): boolean {
  return status?.operationState?.message?.includes('client-side apply migration') ?? false
}

export function isSyncedAndHealthy(application: Application): boolean {
  const { sync, health } = application.status ?? {}
  return (
    !isOperating(application) &&
    isAboutSpec(application) &&
    sync?.status === 'Synced' &&
    health?.status === 'Healthy'
  )
}

/** Whether the status comes from comparing the sources and the namespace that the spec names now. */
export function isAboutSpec({ spec, status }: Application): boolean {
  const sourcesOf = ({ source, sources }: { source?: unknown; sources?: unknown[] } = {}): unknown =>
    withoutEmpties(sources?.length ? sources : [source])
  const { comparedTo } = status?.sync ?? {}
  const hasMoved =
    comparedTo?.destination && (comparedTo.destination.namespace ?? '') !== (spec.destination.namespace ?? '')
  return (
    !hasMoved && (Boolean(spec.sourceHydrator) || isDeepStrictEqual(sourcesOf(spec), sourcesOf(comparedTo)))
  )
}

/** Whether it is OutOfSync only over objects that it no longer has, and that it is not about to prune. */
export function hasOnlyLeftovers(application: Application): boolean {
  const { resources = [], operationState } = application.status ?? {}
  const open = resources.filter(({ status, hook }) => !hook && status !== 'Synced')
  const wasPassedOver = ({ kind, namespace = '', name }: (typeof resources)[number]): boolean =>
    operationState?.syncResult?.resources?.some(
      (it) =>
        it.status === 'PruneSkipped' &&
        it.kind === kind &&
        it.name === name &&
        [it.namespace, ''].includes(namespace),
    ) ?? false
  return (
    open.length > 0 &&
    open.every((it) => it.requiresPruning && (!prunesByItself(application) || wasPassedOver(it)))
  )
}

/** Argo CD leaves these out when it writes a source. */
export function withoutEmpties(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value || undefined
  const entries = Object.entries(value)
    .map(([key, child]) => [key, withoutEmpties(child)])
    .filter(([, child]) => child !== undefined)
  return entries.length > 0 ? Object.fromEntries(entries) : undefined
}

/** Argo CD's own account of where an Application stands. */
export function describeStatus({ status }: Application): string[] {
  const { sync, health, operationState, conditions = [] } = status ?? {}
  return [
    `${sync?.status ?? 'Unknown'}, ${health?.status ?? 'Unknown'}${health?.message ? `: ${health.message}` : ''}`,
    ...(operationState
      ? [`last sync ${operationState.phase}: ${operationState.message ?? 'no message yet'}`]
      : []),
    ...conditions.map(({ type, message }) => `${type}: ${message}`),
  ]
}
