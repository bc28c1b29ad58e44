import { unlessAbsent } from '../../clients/kube/api-error.ts'
import type { Discovery } from '../../clients/kube/discovery.ts'
import { listPages } from '../../clients/kube/pages.ts'
import { subresourcePath } from '../../clients/kube/resource.ts'
import { STEP_MANAGER } from '../../objects/fields/managers.ts'
import type { Resource } from '../../objects/kinds.ts'
import { groupOf, type LiveObject, type Manifest } from '../../objects/object.ts'
import type { KindRef, Kube, ListQuery, ObjectRef, Wait } from '../../plan/modules/step-context.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import { poll } from '../../util/time.ts'
import { runJob } from './job.ts'
import { timeoutOf } from './wait.ts'
import { deleteObject, restart, scale } from './workloads.ts'
import { type CallTarget, type PatchOptions, PreviewEnded, type StepWrites } from './writes.ts'

// A CRD that the step has just applied takes a moment to be served.
const NEW_KIND_LIMIT_MS = 3000

export function kubeTool(session: Session, writes: StepWrites): Kube {
  const { kube, signal } = session
  let discovery: Discovery | undefined

  const resolve = async (ref: KindRef): Promise<Resource> => {
    const known = discovery && findKind(discovery, ref)
    const rediscover = async (): Promise<Resource | undefined> => {
      discovery = await kube.discover()
      return findKind(discovery, ref)
    }
    const found = known ?? (await poll(rediscover, { timeoutMs: NEW_KIND_LIMIT_MS, signal: signal() }))
    if (found) return found
    if (writes.hasSimulatedWrites) throw new PreviewEnded(`the kind ${ref.kind} is not served yet`)
    throw new ShipstepError(
      `The cluster has no kind "${ref.kind}"${ref.apiVersion ? ` in ${ref.apiVersion}` : ''}`,
      '`kubectl api-resources` lists them.',
    )
  }
  /**
   * Resolves a kind, or returns undefined if its API group is not installed. An unknown kind without a group is an
   * error, since it may be a typo.
   */
  const ifInstalled = async (ref: KindRef): Promise<Resource | undefined> => {
    const group = groupOf(ref.apiVersion ?? '')
    if (group.includes('.') && !discovery?.hasGroup(group)) {
      discovery = await kube.discover()
      if (!discovery.hasGroup(group)) return undefined
    }
    return resolve(ref)
  }
  const target = async (ref: ObjectRef, options: Wait | undefined): Promise<CallTarget> => ({
    writes,
    resource: await resolve(ref),
    address: ref,
    timeoutMs: timeoutOf(session, options),
  })

  return {
    async get<T>(ref: ObjectRef, { subresource }: { subresource?: string } = {}) {
      const resource = await ifInstalled(ref)
      if (!resource || !subresource) return resource && ((await writes.read(resource, ref)) as T | undefined)
      return unlessAbsent(
        kube.request<T>({ method: 'GET', path: subresourcePath(resource, ref, subresource) }),
      )
    },
    async *list<T>(query: ListQuery) {
      const resource = await ifInstalled(query)
      if (!resource) return
      const { apiVersion, kind } = resource
      const options = { namespace: query.namespace, labelSelector: query.selector }
      // The items in a list of a built-in kind lack `apiVersion` and `kind`, so add them.
      for await (const items of listPages<T>(kube, resource, options))
        yield* items.map((item) => ({ apiVersion, kind, ...item }))
    },
    async apply<T extends object>(
      given: T,
      { manager = STEP_MANAGER, force }: { manager?: string; force?: boolean } = {},
    ) {
      const manifest = requireManifest('kube.apply', given)
      const resource = await resolve(manifest)
      const send = (): Promise<LiveObject> =>
        kube.apply(resource, manifest, { manager, force, dryRun: writes.dryRun })
      return (await writes.write(resource, manifest.metadata, send, manifest)) as T & LiveObject
    },
    async patch<T>(ref: ObjectRef, patch: object, options?: PatchOptions) {
      const resource = await ifInstalled(ref)
      return resource && ((await writes.patch(resource, ref, patch, options)) as T | undefined)
    },
    async delete(ref, { orphan, wait, ...options } = {}) {
      const resource = await ifInstalled(ref)
      return resource ? deleteObject(session, await target(ref, options), { orphan, wait }) : false
    },
    async runJob(given, options) {
      const manifest = requireManifest('kube.runJob', given)
      await runJob(
        session,
        await target({ ...manifest.metadata, kind: manifest.kind, apiVersion: manifest.apiVersion }, options),
        manifest,
      )
    },
    restart: async (ref, options) => restart(session, await target(ref, options), options),
    scale: async (ref, replicas, options) => scale(session, await target(ref, options), replicas, options),
  }
}

function requireManifest(call: string, given: Partial<Manifest>): Manifest {
  if (given.apiVersion && given.kind && given.metadata?.name) return given as Manifest
  throw new ShipstepError(`${call} needs a manifest`, 'Give it apiVersion, kind and metadata.name.')
}

function findKind(discovery: Discovery, { apiVersion, kind }: KindRef): Resource | undefined {
  return apiVersion ? discovery.find({ apiVersion, kind }) : discovery.lookUp(kind)
}
