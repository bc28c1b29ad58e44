import pLimit from 'p-limit'
import { withDeployersBindings } from '../changes/bindings.ts'
import type { Change } from '../changes/change.ts'
import { readCrdUsage } from '../changes/crd-usage.ts'
import { pairWithLive } from '../changes/pair.ts'
import { fromManifests, predictAll } from '../changes/predict.ts'
import { withStakes } from '../changes/stakes.ts'
import type { DesiredState } from '../changes/unit.ts'
import { readWebhookFacts } from '../changes/webhooks.ts'
import { about } from '../kube/api-error.ts'
import type { Resource } from '../kube/resource.ts'
import type { LiveObject, ObjectId } from '../objects/object.ts'
import { keyOf, nameOf } from '../objects/object.ts'
import { withoutForeignCrds } from '../releases/foreign-crds.ts'
import { handOverToHelm } from '../releases/hand-over.ts'
import { tryLeftoverHook } from '../releases/hooks.ts'
import { readForeignOwner } from '../releases/ownership.ts'
import { withSparedObjects } from '../releases/spared.ts'
import type { ChangeSet } from '../rules/change-set.ts'
import { changeSetOf } from '../rules/change-set.ts'
import type { Session } from '../session/session.ts'
import { DRY_RUN } from '../session/session.ts'

/** An object that has not been written to since the `earlier` changes is not fetched again. */
export function readChanges(
  { kube, concurrency }: Session,
  target: DesiredState,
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

/** The changes of a sync or a rollback, before any is judged. */
export async function readRunChanges(
  session: Session,
  target: DesiredState,
  earlier?: Change[],
): Promise<Change[]> {
  const paired = await withoutForeignCrds(session, target, await readChanges(session, target, earlier))
  return withSparedObjects(session, target, paired)
}

export interface ForecastOptions {
  skipPreview?: boolean
  /** An earlier forecast's changes, if nothing has been written since but repairs. Their dry runs still hold. */
  settled?: Change[]
}

/** Works out what Helm will do to these objects, and reads what the rules need. It writes nothing. */
export async function forecast(
  session: Session,
  target: DesiredState,
  paired: Change[],
  { skipPreview, settled = [] }: ForecastOptions = {},
): Promise<ChangeSet> {
  const { kube, log, concurrency } = session
  log.progress(`Comparing ${paired.length} objects with the cluster`)
  const informed = await pLimit(concurrency).map(paired, async (change) => ({
    ...change,
    usage: await about(`The objects of ${nameOf(change.id)}`, readCrdUsage(kube, change, paired)),
    foreignOwner: await readForeignOwner(session, target, change),
    leftover: await about(`The dry run of ${nameOf(change.id)}`, tryLeftoverHook(kube, change)),
  }))
  const repairs = await handOverToHelm({ ...session, access: DRY_RUN }, target, informed)
  const predicted = skipPreview
    ? informed.map((change) => ({
        ...fromManifests(change, 'the preview is skipped'),
        isPreviewSkipped: true,
      }))
    : await predictAll(session, target, informed, repairs, settled)
  const changes = await withDeployersBindings(kube, await withStakes(session, target.discovery, predicted))
  return { ...changeSetOf(target, changes), repairs, webhooks: await readWebhookFacts(kube, changes) }
}
