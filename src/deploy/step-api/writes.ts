import { ApiError, orApiError, unlessAbsent, unlessForbidden } from '../../clients/kube/api-error.ts'
import { type KubeClient, PATCH_TYPES } from '../../clients/kube/client.ts'
import { type Address, subresourcePath } from '../../clients/kube/resource.ts'
import type { Request } from '../../clients/kube/transport.ts'
import { STEP_MANAGER } from '../../objects/fields/managers.ts'
import type { Resource } from '../../objects/kinds.ts'
import { applyMergePatch } from '../../objects/merge.ts'
import { describeObject, keyOf, type LiveObject, type Manifest, type ObjectId } from '../../objects/object.ts'
import { valueAt } from '../../objects/value-at.ts'
import {
  type Change,
  changeBetween,
  EXACT,
  estimated,
  newChange,
  type Prediction,
} from '../../plan/model/change.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'

interface WriteResult {
  after: LiveObject | undefined
  prediction: Prediction
}

/** A dry run cannot follow the step any further, since the step's earlier writes were only simulated. */
export class PreviewEnded extends ShipstepError {}

/** Sends one step's writes to the cluster, and reports each as a change. In a preview they are sent as dry runs. */
export class StepWrites {
  readonly dryRun: boolean
  readonly #kube: KubeClient
  readonly #onChanges: (changes: Change[]) => void
  /** The objects as a dry run's writes would have left them, by key. */
  readonly #simulated = new Map<string, LiveObject | undefined>()

  constructor({ kube, access }: Session, onChanges: (changes: Change[]) => void) {
    this.dryRun = access.mode === 'dry-run'
    this.#kube = kube
    this.#onChanges = onChanges
  }

  get hasSimulatedWrites(): boolean {
    return this.#simulated.size > 0
  }

  /** The object as this step has left it. */
  async read(resource: Resource, address: Address): Promise<LiveObject | undefined> {
    const key = keyOf(identifyAt(resource, address))
    return this.#simulated.has(key) ? this.#simulated.get(key) : this.#kube.get(resource, address)
  }

  /**
   * Makes one write and reports it. `send` returns the object afterwards. `manifest` stands in for that if the write
   * depends on a simulated one.
   */
  async write(
    resource: Resource,
    address: Address,
    send: () => Promise<LiveObject | undefined>,
    manifest?: Manifest,
  ): Promise<LiveObject | undefined> {
    const id = identifyAt(resource, address)

    const { live: before, isForbidden } = await this.#readIfAllowed(resource, address)
    const isSimulatedGone = this.#simulated.has(keyOf(id)) && !before
    const { after, prediction } = isSimulatedGone
      ? simulate(manifest)
      : await this.#sendOrEstimate(send, before ? undefined : manifest)
    const change = {
      ...newChange(id, resource.apiVersion, before),
      ...changeBetween(before, before ? after : (manifest ?? after)),
      prediction,
    }
    if (isForbidden) {
      Object.assign(change, {
        action: after ? 'update' : 'delete',
        fields: [],
        prediction: estimated('this user may not read it'),
      })
    }
    if (this.dryRun && change.action !== 'none') this.#simulated.set(keyOf(id), after)
    this.#onChanges([change])
    return after
  }

  /** A step may be allowed to write what it may not read. */
  async #readIfAllowed(
    resource: Resource,
    address: Address,
  ): Promise<{ live?: LiveObject; isForbidden: boolean }> {
    const reading = this.read(resource, address).then((live) => ({ live, isForbidden: false }))
    return (await unlessForbidden(reading)) ?? { isForbidden: true }
  }

  /** Sends a write. Once a dry run has simulated one, any refusal is put down to that write not being stored. A new object is then
   * assumed to equal its manifest, and any other refusal ends the preview. */
  async #sendOrEstimate(
    send: () => Promise<LiveObject | undefined>,
    newObject: Manifest | undefined,
  ): Promise<WriteResult> {
    const result = await orApiError(send())
    if (!(result instanceof ApiError)) return { after: result, prediction: EXACT }
    if (!this.hasSimulatedWrites) throw result
    if (!newObject) throw new PreviewEnded(`the API server answers: ${result.message}`)
    return simulate(newObject)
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

  /** Patches the `scale` subresource, whose reply is a Scale and not the object. */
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

/** The object that a call of `kube` is about. */
export interface CallTarget {
  resource: Resource
  address: Address
  timeoutMs: number
  writes: StepWrites
}

export function describeTarget({
  resource: { kind },
  address: { namespace = '', name },
}: CallTarget): string {
  return describeObject({ kind, namespace, name })
}

function simulate(manifest: Manifest | undefined): WriteResult {
  return {
    after: manifest as LiveObject | undefined,
    prediction: estimated('it depends on an earlier write of the same step'),
  }
}
