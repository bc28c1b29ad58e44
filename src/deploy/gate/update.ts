import { isDeepStrictEqual } from 'node:util'
import type { RiskyRequest } from '../../clients/helm/wrapper/protocol.ts'
import { ApiError, orApiError } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import type { Request } from '../../clients/kube/transport.ts'
import { fieldPath } from '../../objects/fields/field-path.ts'
import { FieldSet } from '../../objects/fields/field-set.ts'
import { HELM_MANAGER, ownedFields } from '../../objects/fields/managers.ts'
import { CRDS, isCrd } from '../../objects/kinds.ts'
import { applyMergePatch } from '../../objects/merge-patch.ts'
import { isRecord, type LiveObject, type Manifest, type ObjectId } from '../../objects/object.ts'
import { deletesClaims } from '../../objects/storage.ts'
import { valueAt } from '../../objects/value-at.ts'
import type { Change } from '../../plan/diff/change.ts'
import { withStoredData } from '../../plan/diff/compare.ts'
import { dataValuesOf, holdsValues } from '../../plan/diff/data-values.ts'
import { ShipstepError } from '../../util/errors.ts'

/** The object as a write of Helm's will leave it. Undefined if that write can cost no data. The plan may have `foreseen` it. */
export async function readStateAfter(
  kube: KubeClient,
  id: ObjectId,
  live: LiveObject | undefined,
  request: RiskyRequest,
  foreseen: Manifest | undefined,
): Promise<Manifest | undefined> {
  const { body } = request
  // A JSON patch of Helm's only moves the ownership of fields.
  if (Array.isArray(body)) return undefined
  if (!isRecord(body)) throw new ShipstepError('Its body is no JSON')
  const withNewSpec = (): Manifest => applyMergePatch(live ?? body, { spec: body.spec ?? {} }) as Manifest

  // A list of versions is always replaced whole, and a CRD's dry run is dear.
  if (isCrd(id)) return live && valueAt(body, ['spec', 'versions']) ? withNewSpec() : undefined
  if (holdsValues(id)) return live && readValuesAfter(kube, live, request, body, foreseen)
  if (!deletesClaims(live, 'whenScaled') && !JSON.stringify(body).includes('whenScaled')) return undefined
  const result = await dryRun(kube, request)
  // A webhook that takes no dry run must not stop the write, so the request then has to speak for itself.
  return result instanceof ApiError || result.kind === 'Scale' ? withNewSpec() : result
}

/** Whether this is the update of a CRD in which the plan has found no field to lose. A second look costs many megabytes. */
export async function isHarmlessAsPlanned(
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
  foreseen: Manifest | undefined,
): Promise<Manifest | undefined> {
  const guess = withStoredData(applyMergePatch(whatStaysOf(live, request), body) as Manifest)
  const values = dataValuesOf(guess)
  if ([...dataValuesOf(live)].every(([key, value]) => values.get(key) === value)) return undefined
  if (foreseen && isDeepStrictEqual(values, dataValuesOf(foreseen))) return guess
  // Admission may put the same values in again.
  const result = await dryRun(kube, request)
  if (!(result instanceof ApiError)) return result
  // After a conflict, the real write changes nothing either.
  return result.status === 409 ? undefined : guess
}

/** A replacement drops all the keys, and an apply those that only Helm holds. Its body may bring them again. */
function whatStaysOf(live: LiveObject, { method, contentType }: RiskyRequest): Manifest {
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
