import type { Discovery } from '../clients/kube/discovery.ts'
import { isBuiltIn } from '../objects/kinds.ts'
import { idOf, keyOf, type ObjectId } from '../objects/object.ts'
import type { Session } from '../state/session.ts'
import { assessHealth, isLongRunning, keepsRunning } from './assess.ts'
import type { BaselineHealth, BaselineLookup } from './baseline.ts'
import { attributedHealth, baselineOf, hashOf, isEditedByOthers } from './comparison.ts'
import type { Health, Observation } from './health.ts'
import { healthySince } from './healthy-since.ts'
import { evictionCounters } from './kinds/evictions.ts'
import { reloadsAny } from './kinds/mounted-files.ts'
import { type Probation, probationOf, type RestartCounter, restartCounters } from './kinds/restarts.ts'
import { completeObservations } from './observe.ts'
import { readOwnedWorkloads } from './owned-workloads.ts'
import {
  healthWithoutObject,
  isPresent,
  type PresentResult,
  type ReadResult,
  readTarget,
  shouldAssess,
} from './read-target.ts'
import { FEW_ATTEMPTS, HealthReader } from './reader.ts'
import { distinctTargets, type HealthTarget } from './targets.ts'

/** The health of one target in one snapshot. */
export interface Assessment extends HealthTarget {
  health: Health
  /** The object's uid, or undefined if it is absent or could not be read. */
  uid?: string
  fingerprint?: string
  before?: BaselineHealth
  /** The run has created or changed the object. */
  isDeployed?: boolean
  restarts: RestartCounter[]
  /** For how long the object is known to have been as it is. It is absent if the object is. */
  steadyForMs?: number
  /** How much longer its containers need to show that they stay up. */
  probation?: Probation
  /** The run has left its Pods running, and has rewritten a ConfigMap or Secret that they mount. */
  awaitsFiles?: boolean
}

export interface HealthSnapshot {
  assessments: Assessment[]
  /** The kinds that this user may not read. */
  forbidden: string[]
}

export interface ReadHealthOptions {
  /** The baseline, unless it is being read. */
  before?: BaselineLookup
  /** Reads the Pods of healthy workloads too. */
  countsRestarts?: boolean
  /** The ConfigMaps and Secrets whose content the run has replaced. */
  rewritten?: ObjectId[]
  /** A discovery that has just been made. */
  discovery?: Discovery
}

/** Reads the current health of the targets, and of the workloads that custom resources among them own. */
export async function readHealth(
  session: Pick<Session, 'kube' | 'kubectl' | 'readConcurrency'>,
  allTargets: HealthTarget[],
  { before, countsRestarts = false, rewritten = [], discovery }: ReadHealthOptions = {},
): Promise<HealthSnapshot> {
  const targets = allTargets.filter(({ role }) => role !== 'probe')
  if (targets.length === 0) return { assessments: [], forbidden: [] }
  const { kubectl, readConcurrency } = session
  const kube = session.kube.withGuard(FEW_ATTEMPTS)
  const reader = new HealthReader({ kube, readConcurrency }, discovery ?? (await kube.discover()))
  const readAll = async (some: HealthTarget[]): Promise<ReadResult[]> =>
    (await Promise.all(some.map((target) => readTarget(reader, target)))).filter(shouldAssess)
  const isEdited = (it: PresentResult): boolean => before !== undefined && isEditedByOthers(it, before)

  const now = kube.serverTime()
  const own = await readAll(targets)
  const owners = own
    .filter(isPresent)
    .filter((it) => !isBuiltIn(it.target.id.group) && it.live.kind !== 'APIService' && !isEdited(it))
  const namespaces = targets.map(({ id }) => id.namespace)
  const owned = distinctTargets([...targets, ...(await readOwnedWorkloads(reader, owners, namespaces))])
  const found = [...own, ...(await readAll(owned.slice(targets.length)))]

  const roots = new Map(owners.map((it) => [keyOf(it.target.id), it]))
  const observed = found.filter(isPresent).map((it) => {
    const fingerprint = hashOf(it)
    const earlier = before && baselineOf(it, roots.get(it.target.ownerKey ?? ''), before)
    const isChanged = earlier !== undefined && earlier.fingerprint !== fingerprint
    const isDeployed = before !== undefined && earlier?.fingerprint !== fingerprint
    const observation = { live: it.live, now, workloads: [], before: earlier, isChanged, isDeployed, kubectl }
    return { ...it, fingerprint, observation }
  })
  await completeObservations(
    reader,
    observed.map(({ observation }) => observation),
    { readsAllPods: countsRestarts, rewritten, readConcurrency },
  )

  const assessments = [
    ...observed.map((it) => ({
      ...it.target,
      ...assessmentOf(it.observation),
      health: attributedHealth(it, assessHealth(it.observation), before),
      awaitsFiles: !it.observation.isDeployed && reloadsAny(it.live, rewritten),
      fingerprint: it.fingerprint,
    })),
    ...found
      .filter((it) => !isPresent(it))
      .map((it) => ({
        ...it.target,
        health: healthWithoutObject(it),
        before: before?.(it.target.id),
        restarts: [],
      })),
  ]
  return { assessments, forbidden: [...reader.forbidden].sort() }
}

function assessmentOf(observation: Observation): Omit<Assessment, keyof HealthTarget | 'health'> {
  const { live, now, before, isDeployed } = observation
  const evictions = isLongRunning(idOf(live)) ? evictionCounters(observation) : []
  return {
    uid: live.metadata.uid,
    before,
    isDeployed,
    restarts: keepsRunning(live) ? [...restartCounters(observation), ...evictions] : [],
    steadyForMs: Math.max(0, now - healthySince(observation)),
    probation: keepsRunning(live) ? probationOf(observation) : undefined,
  }
}
