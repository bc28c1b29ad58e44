import pLimit from 'p-limit'
import { withErrorSubject } from '../../clients/kube/api-error.ts'
import type { Discovery } from '../../clients/kube/discovery.ts'
import { parseCrd } from '../../objects/crd.ts'
import { CRDS, isCrd } from '../../objects/kinds.ts'
import { describeObject, keyOf, type LiveObject } from '../../objects/object.ts'
import { findCondition, trueCondition } from '../../objects/status.ts'
import type { ChangeSet } from '../../plan/diff/change-set.ts'
import type { DesiredObject } from '../../plan/model/unit.ts'
import { DEFAULT_CONCURRENCY, type Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import { awaitAll, poll } from '../../util/time.ts'

const ESTABLISH_LIMIT_MS = 60_000

/** Applies the charts' `crds/`, which Helm never upgrades, as Helm 4 would on a first install. It deletes none. */
export async function applyCrds(
  session: Session,
  changeSet: ChangeSet,
  crds = crdsToApply(changeSet),
): Promise<void> {
  const { discovery, changes } = changeSet
  const unchanged = new Set(changes.filter(({ action }) => action === 'none').map(({ id }) => keyOf(id)))
  const apply = async ({ id, file, manifest, unit }: DesiredObject): Promise<void> => {
    const resource = discovery.find(manifest) ?? (await session.kube.discover()).find(manifest)
    if (!resource) {
      throw new ShipstepError(
        `${describeObject(id)} in ${file} is of ${manifest.apiVersion}, which the cluster does not serve`,
        'Update the chart, or pass --skip-crds.',
      )
    }
    await withErrorSubject(
      describeObject(id),
      session.kube.apply(resource, manifest, {
        manager: unit.applier.manager,
        force: unit.applier.forcesConflicts,
      }),
    )
    if (!unchanged.has(keyOf(id))) session.log.info(`Applied ${describeObject(id)}`)
  }
  // Whatever else is in `crds/` may depend on what comes before it.
  const limit = pLimit(crds.every(({ id }) => isCrd(id)) ? session.concurrency : 1)
  await awaitAll(crds.map((crd) => limit(apply, crd)))
  await awaitEstablished(
    session,
    crds.flatMap(({ id }) => (isCrd(id) ? id.name : [])),
  )
}

/** Returns the objects of `crds/` that an apply would change, in content or in ownership. */
function crdsToApply({ changes, repairs }: ChangeSet): DesiredObject[] {
  const handedOver = new Set(repairs.objects.map(keyOf))
  return changes
    .filter(
      ({ id, action, prediction }) =>
        action !== 'none' || prediction.basis !== 'exact' || handedOver.has(keyOf(id)),
    )
    .flatMap(({ desired }) => (desired?.origin === 'crds' ? [desired] : []))
}

/**
 * Waits until the CRDs are established and in discovery. Helm and kubectl find a kind there, a little after it is
 * established.
 */
export async function awaitEstablished(
  { kube, signal }: Pick<Session, 'kube' | 'signal'>,
  names: string[],
): Promise<void> {
  const waiting = new Set(names)
  const areServed = async (): Promise<boolean> => {
    const discovery = await kube.discover()
    await pLimit(DEFAULT_CONCURRENCY).map([...waiting], async (name) => {
      if (isServed(await kube.get(CRDS, { name }), discovery)) waiting.delete(name)
    })
    return waiting.size === 0
  }
  if (names.length === 0 || (await poll(areServed, { timeoutMs: ESTABLISH_LIMIT_MS, signal: signal() })))
    return
  throw new ShipstepError(
    `CRD ${[...waiting][0]} did not become established`,
    'See its conditions with `kubectl describe`.',
  )
}

function isServed(crd: LiveObject | undefined, discovery: Discovery): boolean {
  const definition = parseCrd(crd)
  if (!crd || !definition) return false
  const refusal = findCondition(crd, 'NamesAccepted')
  if (refusal?.status === 'False')
    throw new ShipstepError(
      `CRD ${crd.metadata.name} was not accepted: ${refusal.message}`,
      'Fix its spec.names.',
    )
  return (
    trueCondition(crd, 'Established') !== undefined && discovery.changesBy([definition]).added.length === 0
  )
}
