import { ShipstepError } from '../errors.ts'
import { STEP } from '../fields/managers.ts'
import { unlessAbsent } from '../kube/api-error.ts'
import type { Discovery } from '../kube/discovery.ts'
import { pages } from '../kube/pages.ts'
import type { Resource } from '../kube/resource.ts'
import type { KindRef, Kube, ObjectRef, Wait } from '../modules/step-context.ts'
import { groupOf, type Manifest } from '../objects/object.ts'
import type { Session } from '../session/session.ts'
import { poll } from '../time.ts'
import { timeoutOf } from './wait.ts'
import { restart, scale, type Target } from './workloads.ts'

// A CRD that the step has just applied takes a moment to be served.
const NEW_KIND_LIMIT_MS = 3000

export function kubeTool(session: Session): Kube {
  const { kube, signal } = session
  let discovery: Discovery | undefined

  const resolve = async (ref: KindRef): Promise<Resource> => {
    const known = discovery && lookUp(discovery, ref)
    const rediscover = async (): Promise<Resource | undefined> => {
      discovery = await kube.discover()
      return lookUp(discovery, ref)
    }
    const found = known ?? (await poll(rediscover, { timeoutMs: NEW_KIND_LIMIT_MS, signal: signal() }))
    if (found) return found
    throw new ShipstepError(
      `The cluster has no kind "${ref.kind}"${ref.apiVersion ? ` in ${ref.apiVersion}` : ''}`,
      '`kubectl api-resources` lists them.',
    )
  }
  /** Nothing can exist in an API group that is not installed. A bare kind that is unknown may be a typo. */
  const ifInstalled = async (ref: KindRef): Promise<Resource | undefined> => {
    const group = groupOf(ref.apiVersion ?? '')
    if (group.includes('.') && !discovery?.hasGroup(group)) {
      discovery = await kube.discover()
      if (!discovery.hasGroup(group)) return undefined
    }
    return resolve(ref)
  }
  const target = async (ref: ObjectRef, options: Wait | undefined): Promise<Target> => ({
    resource: await resolve(ref),
    address: ref,
    timeoutMs: timeoutOf(options),
  })

  return {
    async get<T>(ref: ObjectRef) {
      const resource = await ifInstalled(ref)
      return resource && kube.get<T>(resource, ref)
    },
    async *list<T>(query: KindRef & { selector?: string }) {
      const resource = await ifInstalled(query)
      if (!resource) return
      const { apiVersion, kind } = resource
      const options = { namespace: query.namespace, labelSelector: query.selector }
      // The items of a built-in kind come without these two.
      for await (const items of pages<T>(kube, resource, options))
        yield* items.map((item) => ({ apiVersion, kind, ...item }))
    },
    async apply(manifest, { manager = STEP, force } = {}) {
      const { apiVersion, kind, metadata } = manifest as Partial<Manifest>
      if (!apiVersion || !kind || !metadata?.name)
        throw new ShipstepError('kube.apply needs a manifest', 'Give it apiVersion, kind and metadata.name.')
      return kube.apply(await resolve({ apiVersion, kind }), { ...manifest, metadata }, { manager, force })
    },
    async patch<T>(ref: ObjectRef, patch: object) {
      const resource = await ifInstalled(ref)
      return resource && unlessAbsent(kube.patch<T>(resource, ref, patch, STEP))
    },
    async delete(ref) {
      const resource = await ifInstalled(ref)
      return resource ? kube.delete(resource, ref) : false
    },
    restart: async (ref, options) => restart(session, await target(ref, options)),
    scale: async (ref, replicas, options) => scale(session, await target(ref, options), replicas),
  }
}

function lookUp(discovery: Discovery, { apiVersion, kind }: KindRef): Resource | undefined {
  return apiVersion ? discovery.find({ apiVersion, kind }) : discovery.lookUp(kind)
}
