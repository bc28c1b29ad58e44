import { statSync } from 'node:fs'
import { dirname } from 'node:path'
import { readCommit } from '../../clients/git.ts'
import { readIdentity } from '../../clients/kube/permissions.ts'
import { countByStatus, type HealthEntry } from '../../health/entry.ts'
import { namespacedName } from '../../objects/object.ts'
import type { Secrets } from '../../objects/secrets/secrets.ts'
import { summarizeFinding } from '../../plan/model/finding.ts'
import { summarizeChanges } from '../../plan/review/summary.ts'
import { type RunRecord, type StepRecord, shortError } from '../../state/ledger/run-record.ts'
import type { LockedSession } from '../../state/lock/with-lock.ts'
import type { Session } from '../../state/session.ts'
import { eventsOf, type RunEvent } from '../events.ts'
import { changesIn, findingsIn, helmCallsIn, isIdleIn, stepsIn } from './facts.ts'

type RunSummary = Pick<RunRecord, 'steps' | 'accepted' | 'releases' | 'deleted' | 'health' | 'isIdle'>

/** Returns what the ledger keeps of a report: names, versions and shipstep's own words, and no value of any object. */
export function summarizeForLedger(events: RunEvent[], secrets: Secrets): RunSummary {
  const accepted = findingsIn(events)
    .filter(({ cover }) => cover?.remedy === 'accept')
    .map(summarizeFinding)
    .map(({ rule, kind, namespace, name, coveredBy }) => ({
      rule,
      kind,
      namespace,
      name,
      by: coveredBy ?? '',
    }))
  const changes = summarizeChanges(
    changesIn(events).map((change) => ({ ...change, fields: [] })),
    secrets,
    false,
  )
  const counts = new Map<string | null, number>()
  for (const { release } of changes) counts.set(release, (counts.get(release) ?? 0) + 1)
  const { health = [], wasVerified = false } = eventsOf(events, 'health-read').at(-1) ?? {}
  const releases = [...helmCallsIn(events)]
    .map(([it, hasFailed]) => ({
      release: namespacedName(it),
      action: it.action,
      fromChart: it.previousChart?.version ?? null,
      toChart: it.chart?.version ?? null,
      changes: counts.get(namespacedName(it)) ?? 0,
      ...(hasFailed && { hasFailed }),
    }))
    .sort((one, other) => Math.sign(other.changes) - Math.sign(one.changes))
  const deleted = changes
    .filter(({ action }) => action === 'delete' || action === 'recreate')
    .map(({ kind, namespace, name, action }) => ({
      kind,
      namespace,
      name,
      isRecreated: action === 'recreate',
    }))
  return {
    steps: [...stepsIn(events).values()] as StepRecord[],
    ...(isIdleIn(events) && { isIdle: true }),
    ...(accepted.length > 0 && { accepted }),
    ...(releases.length > 0 && { releases }),
    ...(deleted.length > 0 && { deleted }),
    ...(health.length > 0 && { health: healthIn(health, wasVerified) }),
  }
}

function healthIn(entries: HealthEntry[], wasVerified: boolean): RunRecord['health'] {
  const objects = (['failed', 'progressing', 'not-rolled-out'] as const)
    .flatMap((status) => entries.filter((it) => it.status === status))
    .map(({ release, kind, namespace, name, status, message }) => ({
      release,
      kind,
      namespace,
      name,
      status,
      message: shortError(message),
    }))
  return { wasVerified, counts: countByStatus(entries), objects }
}

/** Who runs a command, and from which commit. */
export type RunOrigin = Pick<RunRecord, 'user' | 'commit'>

const GIT_TIMEOUT_MS = 10_000

/** Begins a run's record, with who runs it and from which commit, as far as the API server and Git will say. */
export async function readOrigin({ kube, env, helmfile: { file = '.' } }: Session): Promise<RunOrigin> {
  const folder = statSync(file, { throwIfNoEntry: false })?.isDirectory() ? file : dirname(file)
  const [identity, commit] = await Promise.all([
    readIdentity(kube),
    readCommit(folder, { env, signal: AbortSignal.timeout(GIT_TIMEOUT_MS) }).catch(() => undefined),
  ])
  return { user: identity?.username, commit }
}

export function newRun(
  { access, operator }: LockedSession,
  command: string,
  { from, to }: Pick<RunRecord, 'from' | 'to'>,
  origin: RunOrigin,
): RunRecord {
  const startedAt = new Date().toISOString()
  return { id: access.runId, operator, command, from, to, status: 'running', startedAt, steps: [], ...origin }
}
