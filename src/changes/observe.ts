import pLimit from 'p-limit'
import { readHistory, recordStorage } from '../helmfile/records.ts'
import { asRendered } from '../helmfile/render/output.ts'
import { about } from '../kube/api-error.ts'
import type { Discovery } from '../kube/discovery.ts'
import { idOf, keyOf, nameOf } from '../objects/object.ts'
import type { Session } from '../session/session.ts'
import type { Change } from './change.ts'
import { changeBetween, newChange } from './change.ts'
import { fieldsSetBy } from './compare.ts'
import type { DesiredObject, ReleaseTarget, Target } from './target.ts'
import { asSent, objectsOf, targetOf } from './target.ts'

/** What has really become of the objects of a forecast. */
export async function observe(session: Session, target: Target, expected: Change[]): Promise<Change[]> {
  const { kube, concurrency } = session
  const discovery = await kube.discover()
  const look = async (change: Change): Promise<Change> => {
    const { id, apiVersion, before, action } = change
    const resource = discovery.find({ apiVersion, kind: id.kind }) ?? discovery.versionsOf(id)[0]
    const live = resource && (await about(nameOf(id), kube.get(resource, id)))
    // A finalizer may hold it for a while.
    const after = live?.metadata.deletionTimestamp && !before?.metadata.deletionTimestamp ? undefined : live
    const actual = changeBetween(before, after)
    if (actual.action === 'create' && change.desired) actual.fields = fieldsSetBy(asSent(change.desired))
    return {
      ...change,
      ...actual,
      action: action === 'keep' && after ? 'keep' : actual.action,
      doubt: undefined,
    }
  }
  const observed = await pLimit(concurrency).map(expected, look)

  // A name that differs at each render, and all of a release that could not be rendered, only Helm's record knows.
  const surprising = target.releases.filter(
    (release) =>
      release.unrendered || observed.some(({ desired, after }) => desired?.release === release && !after),
  )
  const known = new Set(expected.map(({ id }) => keyOf(id)))
  const more = (
    await pLimit(concurrency).map(surprising, (release) => newlyOnRecord(session, discovery, release))
  )
    .flat()
    .filter(({ id }) => !known.has(keyOf(id)))
    .map((desired) => ({ ...newChange(desired.id, desired.manifest.apiVersion, undefined), desired }))
  return [...observed, ...(await pLimit(concurrency).map(more, look))]
}

async function newlyOnRecord(
  { kube, env }: Session,
  discovery: Discovery,
  release: ReleaseTarget,
): Promise<DesiredObject[]> {
  const record = await (await readHistory(kube, recordStorage(env), release))?.latest.content()
  const target = targetOf(discovery, [
    { ...release, objects: asRendered(record?.templates() ?? [], 'template') },
  ])
  const old = new Set(release.previous.map((manifest) => keyOf(idOf(manifest))))
  return objectsOf(target).filter(({ id }) => !old.has(keyOf(id)))
}
