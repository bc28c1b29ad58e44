import { isDeepStrictEqual } from 'node:util'
import type { RiskyRequest } from '../../clients/helm/wrapper/protocol.ts'
import { ApiError, orApiError } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import type { Request } from '../../clients/kube/transport.ts'
import { withStoredData } from '../../objects/compare.ts'
import { fieldPath } from '../../objects/fields/field-path.ts'
import { FieldSet } from '../../objects/fields/field-set.ts'
import { HELM_MANAGER, ownedFields } from '../../objects/fields/managers.ts'
import { CRDS, isCrd, isSecretOrConfigMap } from '../../objects/kinds.ts'
import { applyMergePatch } from '../../objects/merge.ts'
import { isRecord, type LiveObject, type Manifest, type ObjectId } from '../../objects/object.ts'
import { deletesClaims } from '../../objects/storage.ts'
import { valueAt } from '../../objects/value-at.ts'
import { dataValuesOf } from '../../plan/diff/data-values.ts'
import type { Change } from '../../plan/model/change.ts'
import { ShipstepError } from '../../util/errors.ts'

/**
 * Returns the object as Helm's write will leave it, or undefined if that write can lose no data. `predictedObject` is what
 * the plan predicted.
 */
export async function readStateAfter(
  kube: KubeClient,
  id: ObjectId,
  live: LiveObject | undefined,
  request: RiskyRequest,
  predictedObject: Manifest | undefined,
): Promise<Manifest | undefined> {
  const { body } = request
  if (!isRecord(body)) throw new ShipstepError('Its body is no JSON')
  const withNewSpec = (): Manifest => applyMergePatch(live ?? body, { spec: body.spec ?? {} }) as Manifest

  // A CRD needs no dry run, which is slow, since its list of versions is always replaced whole.
  if (isCrd(id)) return live && valueAt(body, ['spec', 'versions']) ? withNewSpec() : undefined
  if (isSecretOrConfigMap(id)) return live && readValuesAfter(kube, live, request, body, predictedObject)
  if (!deletesClaims(live, 'whenScaled') && !JSON.stringify(body).includes('whenScaled')) return undefined
  const result = await dryRun(kube, request)
  // If the dry run fails, as with a webhook that takes none, judge by the request's own spec and do not stop the write.
  return result instanceof ApiError || result.kind === 'Scale' ? withNewSpec() : result
}

/** Whether this is the CRD update that the plan found to lose no field. Reading the CRD again would cost megabytes. */
export async function readIsHarmlessCrdUpdate(
  kube: KubeClient,
  { body }: RiskyRequest,
  [change]: Change[],
): Promise<boolean> {
  const { id, before, desired, usage } = change ?? {}
  if (!id || !before || usage?.lostProperties.length) return false
  const versionsOf = (crd: unknown): unknown => valueAt(crd, ['spec', 'versions'])
  if (!isDeepStrictEqual(versionsOf(body), versionsOf(desired?.manifest))) return false
  const now = await kube.getMetadata(CRDS, id)
  return now?.uid === before.metadata.uid && now.generation === before.metadata.generation
}

async function readValuesAfter(
  kube: KubeClient,
  live: LiveObject,
  request: RiskyRequest,
  body: Record<string, unknown>,
  predictedObject: Manifest | undefined,
): Promise<Manifest | undefined> {
  const guess = withStoredData(applyMergePatch(survivingKeys(live, request), body) as Manifest)
  const values = dataValuesOf(guess)
  if ([...dataValuesOf(live)].every(([key, value]) => values.get(key) === value)) return undefined
  if (predictedObject && isDeepStrictEqual(values, dataValuesOf(predictedObject))) return guess
  // Ask the server, since admission may put the same values in again.
  const result = await dryRun(kube, request)
  if (!(result instanceof ApiError)) return result
  // After a conflict, the real write changes nothing either.
  return result.status === 409 ? undefined : guess
}

/**
 * Returns the live object with only the keys that survive the write by themselves: none after a PUT, and those of
 * other managers after an apply.
 */
function survivingKeys(live: LiveObject, { method, contentType }: RiskyRequest): Manifest {
  if (method === 'PUT') return { ...live, data: {}, binaryData: {} }
  if (!contentType?.includes('apply-patch')) return live
  const others = FieldSet.union(
    (live.metadata.managedFields ?? []).filter(({ manager }) => manager !== HELM_MANAGER).map(ownedFields),
  )
  const heldByOthers = (map: string): object =>
    Object.fromEntries(Object.entries(live[map] ?? {}).filter(([key]) => others.has(fieldPath(map, key))))
  return { ...live, data: heldByOthers('data'), binaryData: heldByOthers('binaryData') }
}

function dryRun(kube: KubeClient, request: RiskyRequest): Promise<LiveObject | ApiError> {
  const query = { ...request.query, dryRun: 'All' }
  return orApiError(kube.request({ ...request, method: request.method as Request['method'], query }))
}
