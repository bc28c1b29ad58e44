import { withoutValues } from '../clients/kube/api-error.ts'
import type { ObjectId } from '../objects/object.ts'
import type { Secrets } from '../objects/secrets/secrets.ts'
import { HEALTH_STATUSES, type HealthStatus } from '../objects/status.ts'
import { without } from '../util/lists.ts'
import type { Assessment } from './snapshot.ts'

/** An object's health, as a report has it. */
export interface HealthEntry extends Omit<ObjectId, 'group'> {
  /** The release, or '' for a check. */
  release: string
  status: HealthStatus
  /** The status before the run, which is `unknown` for a new object. */
  before: HealthStatus
  /** A summary, and below it any causes and commands. */
  message: string
  /** The object was unhealthy before the run and has not been changed, so it does not fail the verification. */
  isOldDamage?: true
  /** The commands in `message` that print a Pod's log. */
  logs?: string[]
  /** The object is new and has no status, although others of its kind have one. */
  isUnseen?: true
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
  const masked = (lines: string[] = []): string[] => lines.map((it) => withoutTokens(secrets.maskOutput(it)))
  const logs = masked(health.logs)
  return {
    release,
    kind,
    namespace,
    name,
    status: health.status,
    before: before?.status ?? 'unknown',
    message: [...masked([summary, ...(health.details ?? [])]), ...logs].join('\n'),
    ...(logs.length > 0 && { logs }),
    ...(health.cause === 'unseen' && { isUnseen: true }),
    ...(isOldDamage && { isOldDamage }),
    ...(role === 'hook' && { isHook: true }),
    ...(health.cause === 'terminating' && { isTerminating: true }),
  }
}

/** Takes the commands out of an entry whose Pods have been replaced since. */
export function withoutLogs({ logs = [], ...entry }: HealthEntry): HealthEntry {
  return { ...entry, message: without(entry.message.split('\n'), logs).join('\n') }
}

/** Removes what may be secret from a Kubernetes message, since a registry's answer may quote a signed URL. */
function withoutTokens(line: string): string {
  const bare = line.replace(/:\/\/\S*@(?!sha256:)/g, '://').replace(/(https?:\/\/[^\s?"]*)\?[^\s"]*/g, '$1')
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
