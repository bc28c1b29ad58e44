import pLimit from 'p-limit'
import { ApiError, orApiError } from '../clients/kube/api-error.ts'
import { isAddressable } from '../clients/kube/resource.ts'
import { CLAIMS, isBuiltIn, isService } from '../objects/kinds.ts'
import { kindKeyOf, type LiveObject } from '../objects/object.ts'
import { isUnhealthy } from '../objects/status.ts'
import type { Session } from '../state/session/session.ts'
import { type Before, fingerprintOf, type Standing } from './before.ts'
import { type Health, PATIENCE_MS, type Sighting } from './health.ts'
import { healthOf, isServer, makesPods } from './judge.ts'
import { isUnready, type Restart, restartsIn } from './kinds/pods.ts'
import { ownedWorkloads } from './owned.ts'
import { Reader } from './reader.ts'
import { distinctSubjects, type Subject } from './subjects.ts'

/** One subject, in one look. */
export interface Assessment extends Subject {
  health: Health
  /** Undefined if it is absent, or could not be read. */
  uid?: string
  fingerprint?: string
  before?: Standing
  restarts: Restart[]
}

export interface Look {
  assessments: Assessment[]
  /** The kinds that this user may not read. */
  forbidden: string[]
}

export interface LookOptions {
  before?: Before
  /** Reads the Pods of healthy workloads too. */
  countsRestarts?: boolean
}

export const FORBIDDEN = 'this user may not read it'
export const ABSENT = 'it does not exist'
// A conversion webhook that is just restarting must not hold up a look.
const ATTEMPTS = 3

/** Judges the subjects as they are now, and the workloads that they own. It only reads. */
export async function look(session: Session, subjects: Subject[], options: LookOptions = {}): Promise<Look> {
  if (subjects.length === 0) return { assessments: [], forbidden: [] }
  const { before = () => undefined, countsRestarts = false } = options
  const kube = session.kube.withGuard({ maxAttempts: ATTEMPTS })
  const reader = new Reader(kube, await kube.discover())
  const limit = pLimit(session.concurrency)
  const readAll = (some: Subject[]): Promise<Found[]> => limit.map(some, (subject) => read(reader, subject))

  const own = await readAll(subjects)
  const owners = own
    .filter(isPresent)
    .filter(({ subject: { id } }) => !isBuiltIn(id.group) && id.kind !== 'APIService')
  const owned = distinctSubjects([...subjects, ...(await ownedWorkloads(reader, owners))]).slice(
    subjects.length,
  )
  const found = [...own, ...(await readAll(owned))].filter(isOfInterest)

  const workloads = found
    .filter(isPresent)
    .filter(({ subject }) => makesPods(subject.id))
    .map(({ live }) => live)
  const warnings: Sighting['warnings'] = new Map()
  const sighted = await limit.map(found.filter(isPresent), async ({ subject, live }) => {
    const [earlier, fingerprint] = [before(subject.id), fingerprintOf(live)]
    const sighting: Sighting = {
      live,
      warnings,
      workloads: workloads.filter(({ metadata }) => metadata.namespace === live.metadata.namespace),
      wasHealthy: earlier?.status === 'healthy',
      isChanged: earlier !== undefined && earlier.fingerprint !== fingerprint,
      kubectl: session.kubectl,
    }
    await readSurroundings(reader, subject, sighting, countsRestarts)
    return { subject, sighting, fingerprint }
  })

  const troubled = sighted.map(({ sighting }) => sighting).filter((it) => isUnhealthy(healthOf(it).status))
  const uids = new Set(
    troubled
      .flatMap(({ live, pods = [] }) => [live, ...pods.filter(isUnready)])
      .map(({ metadata }) => metadata.uid),
  )
  await limit.map(
    new Set(troubled.flatMap(({ live }) => live.metadata.namespace ?? [])),
    async (namespace) => {
      for (const [uid, warning] of await reader.warningsOf(namespace, uids)) warnings.set(uid, warning)
    },
  )

  const assessments = [
    ...sighted.map(({ subject, sighting, fingerprint }) => ({
      ...subject,
      health: healthOf(sighting),
      uid: sighting.live.metadata.uid,
      fingerprint,
      restarts: isServer(subject.id) ? restartsIn(sighting) : [],
    })),
    ...found
      .filter((it) => !isPresent(it))
      .map((it) => ({ ...it.subject, health: unseenHealth(it), restarts: [] })),
  ]
  return {
    assessments: assessments.map((it) => ({ ...it, before: before(it.id) })),
    forbidden: [...reader.forbidden].sort(),
  }
}

interface Found {
  subject: Subject
  live?: LiveObject
  /** Why it could not be read. */
  refusal?: { status: number; message: string }
  /** How a Job has ended that is gone, by its Events. */
  ending?: string
}

async function read(reader: Reader, subject: Subject): Promise<Found> {
  const { kube, discovery } = reader
  const [resource] = discovery.versionsOf(subject.id)
  const isDown = discovery.unavailable.some((apiVersion) => apiVersion.startsWith(`${subject.id.group}/`))
  if (!resource)
    return { subject, refusal: isDown ? { status: 503, message: 'Its API is down.' } : undefined }
  const reply = isAddressable(resource, subject.id)
    ? await orApiError(kube.get(resource, subject.id))
    : undefined
  if (!reply && subject.role === 'template' && resource.kind === 'Job')
    return { subject, ending: await reader.lastWordOn(subject.id) }
  return reply instanceof ApiError ? { subject, refusal: reply } : { subject, live: reply }
}

async function readSurroundings(
  reader: Reader,
  { id }: Subject,
  sighting: Sighting,
  countsRestarts: boolean,
): Promise<void> {
  const { live } = sighting
  if (live.metadata.deletionTimestamp) return
  if (isService(id)) sighting.endpoints = await reader.endpointsOf(live)
  const isWell = healthOf(sighting).status === 'healthy'
  if (makesPods(id) && (!isWell || (countsRestarts && isServer(id))))
    sighting.pods = await reader.podsOf(live)
  if (kindKeyOf(id) === kindKeyOf(CLAIMS) && !isWell) sighting.bindsLate = await reader.bindsLate(live)
}

function isPresent(found: Found): found is Found & { live: LiveObject } {
  return found.live !== undefined
}

function isOfInterest({ subject: { role }, live, refusal }: Found): boolean {
  if (role === 'template' || refusal) return true
  return role === 'leaving' ? Boolean(live?.metadata.deletionTimestamp) : live !== undefined
}

function unseenHealth({ subject: { id }, refusal, ending = '' }: Found): Health {
  if (refusal?.status === 403) return { status: 'unknown', summary: FORBIDDEN }
  if (refusal) return { status: 'progressing', summary: 'it cannot be read', details: [refusal.message] }
  // A Job's ttlSecondsAfterFinished may have passed.
  if (ending === 'Completed') return { status: 'healthy', summary: 'it is complete, and has gone' }
  if (/^(BackoffLimitExceeded|DeadlineExceeded|PodFailurePolicy)$/.test(ending))
    return {
      status: 'failed',
      summary: `${ending}, and it has gone`,
      faults: [{ source: '', patienceMs: 0 }],
    }
  if (kindKeyOf(id) === 'batch/Job') return { status: 'unknown', summary: ABSENT }
  return { status: 'failed', summary: ABSENT, faults: [{ source: '', patienceMs: PATIENCE_MS }] }
}
