import { listAt } from './value-at.ts'

export const HEALTH_STATUSES = ['healthy', 'progressing', 'failed', 'not-rolled-out', 'unknown'] as const
export type HealthStatus = (typeof HEALTH_STATUSES)[number]

export interface Condition {
  type: string
  /** A custom resource may have anything here. */
  status: unknown
  reason?: string
  message?: string
  observedGeneration?: unknown
}

/** The other statuses are reported, and fail nothing. */
export function isUnhealthy(status: HealthStatus): boolean {
  return status === 'progressing' || status === 'failed'
}

export function conditionOf(object: unknown, type: string): Condition | undefined {
  return (
    (listAt(object, ['status', 'conditions']) as (Condition | null)[]).find((it) => it?.type === type) ??
    undefined
  )
}

/** The condition, if it is true. */
export function heldCondition(object: unknown, type: string): Condition | undefined {
  const condition = conditionOf(object, type)
  return /^true$/i.test(String(condition?.status)) ? condition : undefined
}
