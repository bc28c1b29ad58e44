import pLimit from 'p-limit'
import { CLAIMS, isKind, isService } from '../objects/kinds.ts'
import { idOf, type ObjectId } from '../objects/object.ts'
import { isUnhealthy } from '../objects/status.ts'
import { union } from '../util/lists.ts'
import { assessHealth, keepsRunning, makesPods } from './assess.ts'
import type { ObjectEvent, Observation, Pod } from './health.ts'
import { containerSpecs } from './kinds/containers.ts'
import { isEvictionOf } from './kinds/evictions.ts'
import type { HealthReader } from './reader.ts'

/** Fills in the objects' Pods, endpoints and Events. With `readsAllPods`, it reads the Pods of healthy workloads too. */
export async function completeObservations(
  reader: HealthReader,
  observations: Observation[],
  {
    readsAllPods,
    rewritten,
    readConcurrency,
  }: { readsAllPods: boolean; rewritten: ObjectId[]; readConcurrency: number },
): Promise<void> {
  const inNamespace = (some: Observation[], namespace: string | undefined): Observation[] =>
    some.filter(({ live }) => live.metadata.namespace === namespace)
  const workloads = observations.filter(({ live }) => makesPods(idOf(live)) || keepsRunning(live))
  await Promise.all(
    observations.map((it) => {
      it.workloads = inNamespace(workloads, it.live.metadata.namespace)
      return readRelatedObjects(reader, it, readsAllPods)
    }),
  )

  // Only Events tell that a ready Pod is failing its liveness probe, or that its predecessor was evicted. They cost a
  // list for each namespace, so those of healthy Pods are read only where the run has changed something.
  const changed = [
    ...observations.flatMap(({ live, isDeployed }) => (isDeployed ? idOf(live) : [])),
    ...rewritten,
  ]
  const disturbed = new Set(readsAllPods ? changed.map(({ namespace }) => namespace) : [])
  const suspects = observations.filter(
    (it) => (it.pods && disturbed.has(idOf(it.live).namespace)) || isUnhealthy(assessHealth(it).status),
  )
  await pLimit(readConcurrency).map(
    union(suspects.flatMap(({ live }) => live.metadata.namespace ?? [])),
    (namespace) => readEvents(reader, namespace, inNamespace(suspects, namespace)),
  )
}

async function readRelatedObjects(
  reader: HealthReader,
  observation: Observation,
  readsAllPods: boolean,
): Promise<void> {
  const { live } = observation
  const id = idOf(live)
  if (live.metadata.deletionTimestamp) return
  if (isService(id)) observation.endpoints = await reader.readEndpoints(live)
  const isHealthy = assessHealth(observation).status === 'healthy'
  if (makesPods(id) && (!isHealthy || (readsAllPods && keepsRunning(live))))
    observation.pods = await reader.readPods(live)
  else if (!makesPods(id) && keepsRunning(live)) observation.pods = [live as Pod]
  if (isKind(id, CLAIMS) && !isHealthy) observation.bindsLate = await reader.readBindsLate(live)
}

async function readEvents(
  reader: HealthReader,
  namespace: string,
  observations: Observation[],
): Promise<void> {
  const matchers = observations.map((observation) => {
    const { live, pods = [] } = observation
    const uids = new Set([live, ...pods].map(({ metadata }) => metadata.uid))
    return { observation, matches: (event: ObjectEvent) => uids.has(event.uid) || isEvictionOf(live, event) }
  })
  const withKills = observations
    .flatMap(({ pods = [] }) => pods.flatMap(containerSpecs))
    .some(({ livenessProbe, startupProbe }) => livenessProbe ?? startupProbe)
  const isWanted = (event: ObjectEvent): boolean => matchers.some(({ matches }) => matches(event))
  const events = await reader.readEvents(namespace, isWanted, { withKills })
  for (const { observation, matches } of matchers) observation.events = events?.filter(matches)
}
