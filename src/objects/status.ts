import { listAt } from './value-at.ts'

export const HEALTH_STATUSES = ['healthy', 'progressing', 'failed', 'not-rolled-out', 'unknown'] as const
export type HealthStatus = (typeof HEALTH_STATUSES)[number]

export interface Condition {
  type: string
  /** Usually "True" or "False", but a custom resource may have any value here. */
  status: unknown
  reason?: string
  message?: string
  observedGeneration?: unknown
  lastTransitionTime?: string
}

/** Whether the status fails a verification. `not-rolled-out` and `unknown` are only reported. */
export function isUnhealthy(status: HealthStatus): boolean {
  return status === 'progressing' || status === 'failed'
}

export function findCondition(object: unknown, type: string): Condition | undefined {
  return (
    (listAt(object, ['status', 'conditions']) as (Condition | null)[]).find((it) => it?.type === type) ??
    undefined
  )
}

/** The condition, if it is true. */
export function trueCondition(object: unknown, type: string): Condition | undefined {
  const condition = findCondition(object, type)
  return condition && isTrue(condition) ? condition : undefined
}

export function isTrue({ status }: Condition): boolean {
  return /^true$/i.test(String(status))
}
