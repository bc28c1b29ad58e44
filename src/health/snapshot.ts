import pLimit from 'p-limit'
import { ApiError, orApiError } from '../clients/kube/api-error.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { isAddressable } from '../clients/kube/resource.ts'
import { CLAIMS, isBuiltIn, isKind, isService, JOBS } from '../objects/kinds.ts'
import type { LiveObject } from '../objects/object.ts'
import { isUnhealthy } from '../objects/status.ts'
import type { Session } from '../state/session.ts'
import { assessHealth, isLongRunning, makesPods } from './assess.ts'
import { type BaselineHealth, type BaselineLookup, specHash } from './baseline.ts'
import { FAULT_TOLERANCE_MS, type Health, type Observation } from './health.ts'
import { healthySince } from './healthy-since.ts'
import { containerRestarts, isUnready, type Restart } from './kinds/pods.ts'
import { readOwnedWorkloads } from './owned-workloads.ts'
import { HealthReader } from './reader.ts'
import { distinctTargets, type HealthTarget } from './targets.ts'

/** The health of one target in one snapshot. */
export interface Assessment extends HealthTarget {
  health: Health
  /** The object's uid, or undefined if it is absent or could not be read. */
  uid?: string
  fingerprint?: string
  before?: BaselineHealth
  restarts: Restart[]
  /** For how long the object is known to have been as it is. It is absent if the object is. */
  steadyForMs?: number
}

export interface HealthSnapshot {
  assessments: Assessment[]
  /** The kinds that this user may not read. */
  forbidden: string[]
}

export interface ReadHealthOptions {
  before?: BaselineLookup
  /** Reads the Pods of healthy workloads too. */
  countsRestarts?: boolean
  /** A discovery that has just been made. */
  discovery?: Discovery
}

// Few attempts, so that a restarting conversion webhook does not hold up a snapshot.
const ATTEMPTS = 3

/** Reads the current health of the targets, and of the workloads that custom resources among them own. */
export async function readHealth(
  session: Session,
  targets: HealthTarget[],
  options: ReadHealthOptions = {},
): Promise<HealthSnapshot> {
  if (targets.length === 0) return { assessments: [], forbidden: [] }
  const { before = () => undefined, countsRestarts = false } = options
  const kube = session.kube.withGuard({ maxAttempts: ATTEMPTS })
  const reader = new HealthReader({ ...session, kube }, options.discovery ?? (await kube.discover()))
  const readAll = (some: HealthTarget[]): Promise<ReadResult[]> =>
    Promise.all(some.map((target) => readTarget(reader, target)))

  const readAt = kube.serverTime()
  const own = await readAll(targets)
  const owners = own
    .filter(isPresent)
    .filter(({ target: { id } }) => !isBuiltIn(id.group) && id.kind !== 'APIService')
  const owned = distinctTargets([...targets, ...(await readOwnedWorkloads(reader, owners))]).slice(
    targets.length,
  )
  const found = [...own, ...(await readAll(owned))].filter(shouldAssess)

  const workloads = found
    .filter(isPresent)
    .filter(({ target }) => makesPods(target.id))
    .map(({ live }) => live)
  const warnings: Observation['warnings'] = new Map()
  const observed = await Promise.all(
    found.filter(isPresent).map(async ({ target, live }) => {
      const [earlier, fingerprint] = [before(target.id), specHash(live)]
      const observation: Observation = {
        live,
        warnings,
        workloads: workloads.filter(({ metadata }) => metadata.namespace === live.metadata.namespace),
        wasHealthy: earlier?.status === 'healthy',
        isChanged: earlier !== undefined && earlier.fingerprint !== fingerprint,
        kubectl: session.kubectl,
      }
      await readRelatedObjects(reader, target, observation, countsRestarts)
      return { target, observation, fingerprint }
    }),
  )

  const unhealthy = observed
    .map(({ observation }) => observation)
    .filter((it) => isUnhealthy(assessHealth(it).status))
  const uids = new Set(
    unhealthy
      .flatMap(({ live, pods = [] }) => [live, ...pods.filter(isUnready)])
      .map(({ metadata }) => metadata.uid),
  )
  await pLimit(session.readConcurrency).map(
    new Set(unhealthy.flatMap(({ live }) => live.metadata.namespace ?? [])),
    async (namespace) => {
      for (const [uid, warning] of await reader.readWarnings(namespace, uids)) warnings.set(uid, warning)
    },
  )

  const assessments = [
    ...observed.map(({ target, observation, fingerprint }) => ({
      ...target,
      health: assessHealth(observation),
      uid: observation.live.metadata.uid,
      fingerprint,
      restarts: isLongRunning(target.id) ? containerRestarts(observation) : [],
      steadyForMs: Math.max(0, readAt - healthySince(observation)),
    })),
    ...found
      .filter((it) => !isPresent(it))
      .map((it) => ({ ...it.target, health: healthWithoutObject(it), restarts: [] })),
  ]
  return {
    assessments: assessments.map((it) => ({ ...it, before: before(it.id) })),
    forbidden: [...reader.forbidden].sort(),
  }
}

interface ReadResult {
  target: HealthTarget
  live?: LiveObject
  /** Why the object could not be read. */
  refusal?: { status: number; message: string }
  /** For a Job that no longer exists, the reason of its last Event. */
  lastEventReason?: string
}

async function readTarget(reader: HealthReader, target: HealthTarget): Promise<ReadResult> {
  const { discovery, objects } = reader
  const [resource] = discovery.versionsOf(target.id)
  const isDown = discovery.unavailable.some((apiVersion) => apiVersion.startsWith(`${target.id.group}/`))
  if (!resource) return { target, refusal: isDown ? { status: 503, message: 'Its API is down.' } : undefined }
  const reply = isAddressable(resource, target.id)
    ? await orApiError(objects.get(resource, target.id))
    : undefined
  if (!reply && target.role === 'template' && resource.kind === 'Job')
    return { target, lastEventReason: await reader.readLastEventReason(target.id) }
  return reply instanceof ApiError ? { target, refusal: reply } : { target, live: reply }
}

async function readRelatedObjects(
  reader: HealthReader,
  { id }: HealthTarget,
  observation: Observation,
  countsRestarts: boolean,
): Promise<void> {
  const { live } = observation
  if (live.metadata.deletionTimestamp) return
  if (isService(id)) observation.endpoints = await reader.readEndpoints(live)
  const isHealthy = assessHealth(observation).status === 'healthy'
  if (makesPods(id) && (!isHealthy || (countsRestarts && isLongRunning(id))))
    observation.pods = await reader.readPods(live)
  if (isKind(id, CLAIMS) && !isHealthy) observation.bindsLate = await reader.readBindsLate(live)
}

function isPresent(found: ReadResult): found is ReadResult & { live: LiveObject } {
  return found.live !== undefined
}

function shouldAssess({ target: { role }, live, refusal }: ReadResult): boolean {
  if (role === 'template' || refusal) return true
  return role === 'leaving' ? Boolean(live?.metadata.deletionTimestamp) : live !== undefined
}

function healthWithoutObject({ target: { id }, refusal, lastEventReason = '' }: ReadResult): Health {
  if (refusal?.status === 403)
    return { status: 'unknown', summary: 'this user may not read it', cause: 'forbidden' }
  if (refusal) return { status: 'progressing', summary: 'it cannot be read', details: [refusal.message] }
  // A finished Job may have been deleted by its ttlSecondsAfterFinished.
  if (lastEventReason === 'Completed') return { status: 'healthy', summary: 'it is complete, and has gone' }
  if (/^(BackoffLimitExceeded|DeadlineExceeded|PodFailurePolicy)$/.test(lastEventReason))
    return {
      status: 'failed',
      summary: `${lastEventReason}, and it has gone`,
      faults: [{ source: '', toleranceMs: 0 }],
    }
  const absent = { summary: 'it does not exist', cause: 'absent' } as const
  if (isKind(id, JOBS)) return { status: 'unknown', ...absent }
  return { status: 'failed', ...absent, faults: [{ source: '', toleranceMs: FAULT_TOLERANCE_MS }] }
}
