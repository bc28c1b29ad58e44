import { withoutValues } from '../clients/kube/api-error.ts'
import type { ObjectId } from '../objects/object.ts'
import type { Secrets } from '../objects/secrets/secrets.ts'
import { HEALTH_STATUSES, type HealthStatus } from '../objects/status.ts'
import type { Assessment } from './snapshot.ts'

/** An object's health, as a report has it. */
export interface HealthEntry extends Omit<ObjectId, 'group'> {
  release: string
  status: HealthStatus
  /** The status before the run, which is `unknown` for a new object. */
  before: HealthStatus
  /** A summary, and below it any causes and commands. */
  message: string
  /** The object was unhealthy before the run and has not been changed, so it does not fail the verification. */
  isOldDamage?: true
  /** The object is a Helm hook. */
  isHook?: true
  /** The object is being deleted. */
  isTerminating?: true
}

export function toHealthEntry(
  { release, id, role, health, before }: Assessment,
  secrets: Secrets,
  isOldDamage = false,
): HealthEntry {
  const { kind, namespace, name } = id
  const summary = role === 'hook' ? `this hook has not succeeded: ${health.summary}` : health.summary
  const lines = [summary, ...(health.details ?? [])].map((line) => withoutTokens(secrets.maskOutput(line)))
  return {
    release,
    kind,
    namespace,
    name,
    status: health.status,
    before: before?.status ?? 'unknown',
    message: lines.join('\n'),
    ...(isOldDamage && { isOldDamage }),
    ...(role === 'hook' && { isHook: true }),
    ...(health.cause === 'terminating' && { isTerminating: true }),
  }
}

/**
 * Removes what may be secret from a Kubernetes message: a registry's answer may quote a signed URL, and a failed probe
 * the container's output.
 */
function withoutTokens(line: string): string {
  const bare = line
    .replace(/:\/\/\S*@(?!sha256:)/g, '://')
    .replace(/(https?:\/\/[^\s?"]*)\?[^\s"]*/g, '$1')
    .replace(/( probe (?:failed|errored|warning)): (?!Get "|HTTP probe|dial |command timed out).*/s, '$1')
  return withoutValues(bare.replace(/\s+/g, ' ').trim(), false)
}

/** Counts the entries by status, leaving out the statuses that do not occur. */
export function countByStatus(entries: HealthEntry[]): Partial<Record<HealthStatus, number>> {
  const counts = HEALTH_STATUSES.map((status) => [
    status,
    entries.filter((it) => it.status === status).length,
  ])
  return Object.fromEntries(counts.filter(([, amount]) => amount))
}
