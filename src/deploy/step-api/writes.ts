import {
  ApiError,
  hasStatus,
  orApiError,
  unlessAbsent,
  unlessForbidden,
} from '../../clients/kube/api-error.ts'
import { type KubeClient, PATCH_TYPES } from '../../clients/kube/client.ts'
import { type Address, subresourcePath } from '../../clients/kube/resource.ts'
import type { Request } from '../../clients/kube/transport.ts'
import { STEP_MANAGER } from '../../objects/fields/managers.ts'
import type { Resource } from '../../objects/kinds.ts'
import { applyMergePatch } from '../../objects/merge-patch.ts'
import { keyOf, type LiveObject, type Manifest, type ObjectId } from '../../objects/object.ts'
import { valueAt } from '../../objects/value-at.ts'
import { type Change, changeBetween, newChange } from '../../plan/diff/change.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'

/** A dry run cannot follow the step any further, since it has only imagined the step's earlier writes. */
export class PreviewEnded extends ShipstepError {}

/** One step's writes to the cluster. Each is reported as a change, and in a dry run is sent as one. */
export class StepWrites {
  readonly dryRun: boolean
  readonly #kube: KubeClient
  readonly #onChanges: (changes: Change[]) => void
  /** What a dry run's writes would have left, by key. */
  readonly #imagined = new Map<string, LiveObject | undefined>()

  constructor({ kube, access }: Session, onChanges: (changes: Change[]) => void) {
    this.dryRun = access.mode === 'dry-run'
    this.#kube = kube
    this.#onChanges = onChanges
  }

  get areImagined(): boolean {
    return this.#imagined.size > 0
  }

  /** The object as this step has left it. */
  async read(resource: Resource, address: Address): Promise<LiveObject | undefined> {
    const key = keyOf(identifyAt(resource, address))
    return this.#imagined.has(key) ? this.#imagined.get(key) : this.#kube.get(resource, address)
  }

  /** `send` gives the object afterwards. `manifest` stands in for that where an earlier write is only imagined. */
  async write(
    resource: Resource,
    address: Address,
    send: () => Promise<LiveObject | undefined>,
    manifest?: Manifest,
  ): Promise<LiveObject | undefined> {
    const id = identifyAt(resource, address)
    // A step may be allowed to write what it may not read.
    const [known] = await Promise.allSettled([this.read(resource, address)])
    if (known.status === 'rejected' && !hasStatus(known.reason, 403)) throw known.reason
    const before = known.status === 'fulfilled' ? known.value : undefined
    const isImaginedGone = this.#imagined.has(keyOf(id)) && !before
    const result = isImaginedGone ? undefined : await orApiError(send())
    if (result instanceof ApiError && !this.areImagined) throw result
    if (result instanceof ApiError && (!manifest || before))
      throw new PreviewEnded(`the API server answers: ${result.message}`)

    const isUnjudged = isImaginedGone || result instanceof ApiError
    const after = isUnjudged ? (manifest as LiveObject | undefined) : result
    const change = {
      ...newChange(id, resource.apiVersion, before),
      ...changeBetween(before, before ? after : (manifest ?? after)),
    }
    if (known.status === 'rejected')
      Object.assign(change, {
        action: after ? 'update' : 'delete',
        fields: [],
        uncertainty: 'this user may not read it',
      })
    else if (isUnjudged) change.uncertainty = 'it depends on an earlier write of the same step'
    if (this.dryRun && change.action !== 'none') this.#imagined.set(keyOf(id), after)
    this.#onChanges([change])
    return after
  }

  patch(
    resource: Resource,
    address: Address,
    body: object,
    { type = 'merge', subresource }: PatchOptions = {},
  ): Promise<LiveObject | undefined> {
    const request: Request = {
      method: 'PATCH',
      path: subresourcePath(resource, address, subresource),
      query: { fieldManager: STEP_MANAGER, dryRun: this.dryRun ? 'All' : undefined },
      body,
      contentType: PATCH_TYPES[type],
    }
    if (!request.contentType)
      throw new ShipstepError(`There is no patch type "${type}"`, 'Choose merge, json or strategic.')
    if (subresource !== 'scale')
      return this.write(resource, address, () => unlessAbsent(this.#kube.request(request)))
    return this.#patchScale(resource, address, request)
  }

  /** The answer is a Scale, and not the object. */
  async #patchScale(resource: Resource, address: Address, request: Request): Promise<LiveObject | undefined> {
    let scale: LiveObject | undefined
    await this.write(resource, address, async () => {
      scale = await unlessAbsent(this.#kube.request(request))
      const object = scale && (await unlessForbidden(this.#kube.get(resource, address)))
      const replicas = valueAt(scale, ['spec', 'replicas']) ?? 0
      return this.dryRun && object
        ? (applyMergePatch(object, { spec: { replicas } }) as LiveObject)
        : (object ?? scale)
    })
    return scale
  }
}

export interface PatchOptions {
  type?: keyof typeof PATCH_TYPES
  subresource?: string
}

function identifyAt({ group, kind, namespaced }: Resource, { namespace = '', name }: Address): ObjectId {
  return { group, kind, namespace: namespaced ? namespace : '', name }
}
