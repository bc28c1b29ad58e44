import { withoutValues } from '../clients/kube/api-error.ts'
import type { ObjectId } from '../objects/object.ts'
import type { Secrets } from '../objects/secrets/secrets.ts'
import { HEALTH_STATUSES, type HealthStatus } from '../objects/status.ts'
import type { Assessment } from './look.ts'

/** An object's health, as a report has it. */
export interface HealthEntry extends Omit<ObjectId, 'group'> {
  release: string
  status: HealthStatus
  /** `unknown` for an object that is new. */
  before: HealthStatus
  /** A summary, and below it any causes and commands. */
  message: string
  /** It was unhealthy before the run and has not been changed, so it fails nothing. */
  isOldDamage?: true
}

export function entryOf(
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
  }
}

/** A registry's answer may quote a signed URL, and a failed probe adds the container's output. */
function withoutTokens(line: string): string {
  const bare = line
    .replace(/:\/\/\S*@(?!sha256:)/g, '://')
    .replace(/(https?:\/\/[^\s?"]*)\?[^\s"]*/g, '$1')
    .replace(/( probe (?:failed|errored|warning)): (?!Get "|HTTP probe|dial |command timed out).*/s, '$1')
  return withoutValues(bare.replace(/\s+/g, ' ').trim(), false)
}

/** Only the statuses that occur. */
export function countsOf(entries: HealthEntry[]): Partial<Record<HealthStatus, number>> {
  const counts = HEALTH_STATUSES.map((status) => [
    status,
    entries.filter((it) => it.status === status).length,
  ])
  return Object.fromEntries(counts.filter(([, amount]) => amount))
}
