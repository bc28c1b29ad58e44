import { isDeepStrictEqual } from 'node:util'
import { type Application, hasAutoPrune, type Operation, syncOptionsOf } from './application.ts'

const INFO_NAME = 'shipstep'

export function hasRunningOperation({ operation, status }: Application): boolean {
  return Boolean(operation) || /^(Running|Terminating)$/.test(status?.operationState?.phase ?? '')
}

/** Builds a sync operation. It must repeat the spec's sync options, which only Argo CD's own API server would copy in. */
export function syncOperation(application: Application, id: string, prune: boolean): Operation {
  return {
    initiatedBy: { username: 'shipstep' },
    info: [{ name: INFO_NAME, value: id }],
    sync: { syncOptions: syncOptionsOf(application), prune },
  }
}

export function hasOperationId(operation: Operation | undefined, id: string): boolean {
  return operation?.info?.some(({ name, value }) => name === INFO_NAME && value === id) ?? false
}

/**
 * Returns the outcome of the operation with this id. Starting it cleared the old state, so the state is never an
 * earlier operation's. If self-heal has already overwritten the result, the result of that sync counts.
 */
export function operationOutcome(
  application: Application,
  id: string,
): 'running' | 'succeeded' | 'failed' | 'superseded' {
  const state = application.status?.operationState
  if (hasOperationId(state?.operation, id) && state?.phase === 'Succeeded') return 'succeeded'
  const latest = application.operation ?? state?.operation
  if (!hasOperationId(latest, id) && !latest?.initiatedBy?.automated) return 'superseded'
  if (hasRunningOperation(application)) return 'running'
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
    !hasRunningOperation(application) &&
    isStatusCurrent(application) &&
    sync?.status === 'Synced' &&
    health?.status === 'Healthy'
  )
}

/** Whether the status comes from comparing the sources and the namespace that the spec names now. */
export function isStatusCurrent({ spec, status }: Application): boolean {
  const sourcesOf = ({ source, sources }: { source?: unknown; sources?: unknown[] } = {}): unknown =>
    withoutEmpties(sources?.length ? sources : [source])
  const { comparedTo } = status?.sync ?? {}
  const hasMoved =
    comparedTo?.destination && (comparedTo.destination.namespace ?? '') !== (spec.destination.namespace ?? '')
  return (
    !hasMoved && (Boolean(spec.sourceHydrator) || isDeepStrictEqual(sourcesOf(spec), sourcesOf(comparedTo)))
  )
}

/** Whether the Application is OutOfSync only because of objects that left Git and that it will not prune. */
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
    open.every((it) => it.requiresPruning && (!hasAutoPrune(application) || wasPassedOver(it)))
  )
}

/** Removes empty values recursively, as Argo CD does when it writes a source into the status. */
export function withoutEmpties(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value || undefined
  const entries = Object.entries(value)
    .map(([key, child]) => [key, withoutEmpties(child)])
    .filter(([, child]) => child !== undefined)
  return entries.length > 0 ? Object.fromEntries(entries) : undefined
}

/** Formats an Application's sync status, health, last operation and conditions as lines. */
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
