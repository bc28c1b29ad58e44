import pLimit from 'p-limit'
import { readHistory, recordStorage } from '../helmfile/records.ts'
import { labelOf } from '../helmfile/state.ts'
import { about, unlessForbidden } from '../kube/api-error.ts'
import type { Resource } from '../kube/resource.ts'
import { isMarkedFor, markedOwner } from '../objects/helm-marks.ts'
import type { LiveObject, Manifest, ObjectId } from '../objects/object.ts'
import { keyOf, nameOf } from '../objects/object.ts'
import type { Session } from '../session/session.ts'
import type { Change, Forecast } from './change.ts'
import { readCrdUsage } from './crd-usage.ts'
import { handOverToHelm } from './hand-over.ts'
import { isNewToItsRelease, pairWithLive } from './pair.ts'
import { fromManifests, predictAll } from './predict.ts'
import type { Target } from './target.ts'
import { unservedKinds } from './unserved.ts'
import { NO_WEBHOOK_FACTS, readWebhookFacts } from './webhooks.ts'

export const PREVIEW_SKIPPED = 'the preview is skipped'

/** An object that has not been written to since the `earlier` changes is not fetched again. */
export function readChanges(
  { kube, concurrency }: Session,
  target: Target,
  earlier: Change[] = [],
): Promise<Change[]> {
  const known = new Map(earlier.map(({ id, before }) => [keyOf(id), before]))
  const read = async (resource: Resource, id: ObjectId): Promise<LiveObject | undefined> => {
    const object = known.get(keyOf(id))
    const now = object?.apiVersion === resource.apiVersion ? await kube.getMetadata(resource, id) : undefined
    return now && now.resourceVersion === object?.metadata.resourceVersion ? object : kube.get(resource, id)
  }
  return pairWithLive(target, (resource, id) => about(nameOf(id), read(resource, id)), concurrency)
}

/** A forecast that has asked the API server for no verdict. */
export function unjudgedForecast(target: Target, changes: Change[]): Forecast {
  const unserved = new Map(target.releases.map((release) => [release, unservedKinds(target, release)]))
  return { target, changes, repairs: { atRisk: 'keep', objects: [] }, webhooks: NO_WEBHOOK_FACTS, unserved }
}

export interface ForecastOptions {
  skipPreview?: boolean
  /** An earlier forecast's changes, if nothing has been written since but repairs. Their dry runs still hold. */
  settled?: Change[]
}

/** Works out what Helm will do to these objects, and reads what the rules need. It writes nothing. */
export async function forecast(
  session: Session,
  target: Target,
  paired: Change[],
  { skipPreview, settled = [] }: ForecastOptions = {},
): Promise<Forecast> {
  const { kube, log, concurrency } = session
  log.progress(`Comparing ${paired.length} objects with the cluster`)
  const informed = await pLimit(concurrency).map(paired, async (change) => ({
    ...change,
    usage: await about(`The objects of ${nameOf(change.id)}`, readCrdUsage(kube, change, paired)),
    stranger: await readStranger(session, target, change),
  }))
  const repairs = await handOverToHelm({ ...session, backups: undefined }, target, informed)
  const changes = skipPreview
    ? informed.map((change) => fromManifests(change, PREVIEW_SKIPPED))
    : await predictAll(session, target, informed, repairs, settled)
  return { ...unjudgedForecast(target, changes), repairs, webhooks: await readWebhookFacts(kube, changes) }
}

async function readStranger(
  { kube, env }: Session,
  target: Target,
  change: Change,
): Promise<Change['stranger']> {
  const { id, desired, before } = change
  if (!desired || !before || isMarkedFor(before.metadata, desired.release) || !isNewToItsRelease(change))
    return undefined
  const owner = markedOwner(before.metadata)
  if (!owner) return { owner, isStillWanted: false }
  const isIt = ({ kind, metadata }: Manifest): boolean => kind === id.kind && metadata.name === id.name
  const inThisRun = target.releases.find((release) => labelOf(release) === labelOf(owner))
  const wantsIt = async (): Promise<boolean> => {
    if (inThisRun)
      return inThisRun.objects.some(({ origin, manifest }) => origin === 'template' && isIt(manifest))
    const history = await readHistory(kube, recordStorage(env), owner)
    return (await history?.current.content())?.templates().some(isIt) ?? false
  }
  return { owner, isStillWanted: (await unlessForbidden(wantsIt())) ?? true }
}
