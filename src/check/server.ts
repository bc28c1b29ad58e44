import pLimit from 'p-limit'
import { ShipstepError } from '../errors.ts'
import { ApiError, hasStatus } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import type { Discovery } from '../kube/discovery.ts'
import { NAMESPACES, type Resource } from '../kube/resource.ts'
import { isCrd } from '../objects/crd.ts'
import { kindKeyOf, type Manifest, nameOf } from '../objects/object.ts'
import type { Finding } from '../rules/finding.ts'
import type { Subject } from '../rules/manifest/support/subject.ts'
import type { Sandbox } from '../sandbox/sandbox.ts'
import { awaitEstablished } from '../sync/crds.ts'

const AS_CHECK = { manager: 'shipstep-check', force: true }
const CONCURRENCY = 8
// The answer depends on the real cluster's address and port ranges.
const OUT_OF_RANGE = /failed to allocate IP|provided port is not in the valid range/

/** What an empty API server says to each object. CRDs and namespaces go in first, and all else is a dry run. */
export async function serverFindings({ kube, signal }: Sandbox, subjects: Subject[]): Promise<Finding[]> {
  const limit = pLimit(CONCURRENCY)
  const builtIn = await kube.discover()
  const foundations = subjects.filter(({ id }) => isCrd(id) || kindKeyOf(id) === kindKeyOf(NAMESPACES))
  const early = await limit.map(foundations, (subject) =>
    judged(subject, builtIn, builtIn, async (resource) => {
      await kube.apply(resource, subject.manifest, AS_CHECK)
      if (isCrd(subject.id)) await awaitEstablished({ kube, signal: () => signal }, subject.id.name)
    }),
  )

  const discovery = await kube.discover()
  const rest = subjects.filter((subject) => !foundations.includes(subject))
  const namespaces = new Map<string, Promise<unknown>>()
  const late = await limit.map(rest, (subject) =>
    judged(subject, discovery, builtIn, async (resource) => {
      const { namespace = 'default', ...metadata } = subject.manifest.metadata
      if (!resource.namespaced) return dryRun(kube, resource, { ...subject.manifest, metadata }, subject)
      if (!namespaces.has(namespace)) namespaces.set(namespace, ensureNamespace(kube, namespace))
      await namespaces.get(namespace)
      return dryRun(kube, resource, { ...subject.manifest, metadata: { ...metadata, namespace } }, subject)
    }),
  )
  return [...early, ...late].flat()
}

function ensureNamespace(kube: KubeClient, name: string): Promise<unknown> {
  const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } }
  // As another manager, so that the labels of a Namespace in the input stay.
  return kube.apply(NAMESPACES, namespace, { manager: 'shipstep-sandbox' })
}

/** A client-side apply creates what is absent. Unlike a server-side one, that takes a repeated list key. */
async function dryRun(
  kube: KubeClient,
  resource: Resource,
  manifest: Manifest,
  { mode }: Subject,
): Promise<unknown> {
  const apply = (): Promise<unknown> => kube.apply(resource, manifest, { ...AS_CHECK, dryRun: true })
  if (mode === 'server-side') return apply()
  return kube.tryCreating(resource, manifest, 'Strict').catch((error: unknown) => {
    if (hasStatus(error, 409)) return apply()
    throw error
  })
}

async function judged(
  { id, manifest, source }: Subject,
  discovery: Discovery,
  builtIn: Discovery,
  send: (resource: Resource) => Promise<unknown>,
): Promise<Finding[]> {
  const place = { object: id, file: source.file, line: source.line }
  const rejected = (message: string): Finding[] => [
    { ...place, rule: 'invalid-object', severity: 'error', message, fix: 'Fix the manifest.' },
  ]
  const unjudged = (message: string, fix: string): Finding[] => [
    { ...place, rule: 'not-previewed', severity: 'warning', message, fix },
  ]
  const resource = discovery.find(manifest)
  if (!resource) {
    // The group of a CRD always has a dot.
    const isKnown =
      !id.group.includes('.') || builtIn.hasGroup(id.group) || discovery.versionsOf(id).length > 0
    return isKnown
      ? rejected(`The API server does not serve ${manifest.kind} in ${manifest.apiVersion}`)
      : unjudged('The API server cannot judge it without its CRD', 'Add the CRD to the paths that you check.')
  }
  try {
    await send(resource)
    return []
  } catch (error) {
    if (!(error instanceof ApiError)) throw error
    if (error.status === 403 || OUT_OF_RANGE.test(error.message))
      return unjudged(
        `It depends on the real cluster: ${error.message}`,
        'Try it there with `kubectl apply --dry-run=server`.',
      )
    if (error.status < 500 || error.isSchemaMismatch)
      return rejected(`The API server rejects it: ${error.message}`)
    throw new ShipstepError(`${nameOf(id)}: ${error.message}`, 'Run the check again.')
  }
}
