import pLimit from 'p-limit'
import { awaitEstablished } from '../../execute/crds.ts'
import { ensureNamespace } from '../../kube/namespaces.ts'
import type { Resource } from '../../kube/resource.ts'
import { NAMESPACES } from '../../kube/resource.ts'
import { isHook } from '../../manifests/shape.ts'
import { isCrd } from '../../objects/crd.ts'
import type { Manifest } from '../../objects/object.ts'
import { keyOf, kindKeyOf } from '../../objects/object.ts'
import type { Finding } from '../../rules/finding.ts'
import type { Subject } from '../../rules/manifest/support/subject.ts'
import type { Sandbox } from '../../sandbox/sandbox.ts'
import { DEFAULT_CONCURRENCY } from '../../session/session.ts'

import { dryRun, judged } from './verdict.ts'

const MANAGER = 'shipstep-check'

/**
 * What an empty API server says to each object. CRDs, namespaces and the older versions of these objects go in
 * first, and all else is a dry run.
 */
export async function sandboxFindings(
  { kube, signal }: Sandbox,
  subjects: Subject[],
  older: Subject[],
): Promise<Finding[]> {
  const limit = pLimit(DEFAULT_CONCURRENCY)
  const namespaces = new Map<string, Promise<unknown>>()
  const sendAll = async (list: Subject[], isStored: (subject: Subject) => boolean): Promise<Finding[]> => {
    const findings: Finding[] = []
    for (const isTheirTurn of [true, false]) {
      const discovery = await kube.discover()
      const turn = list.filter((subject) => isFoundation(subject) === isTheirTurn)
      const send = async (subject: Subject, resource: Resource, manifest: Manifest): Promise<unknown> => {
        const { namespace, name } = manifest.metadata
        if (namespace && !namespaces.has(namespace))
          namespaces.set(namespace, ensureNamespace(kube, namespace))
        await namespaces.get(namespace ?? '')
        if (!isStored(subject))
          return dryRun(kube, resource, manifest, subject, { manager: MANAGER, force: true })
        await kube.apply(resource, manifest, { manager: MANAGER, force: true })
        return isCrd(subject.id) && awaitEstablished({ kube, signal: () => signal }, name)
      }
      findings.push(
        ...(await limit.map(turn, (subject) => judged(subject, discovery, 'sandbox', send))).flat(),
      )
    }
    return findings
  }
  const staying = new Set(
    subjects.filter(({ manifest }) => !isHook(manifest.metadata)).map(({ id }) => keyOf(id)),
  )
  // What the server refuses of the older state was never there, and is no finding about the new one.
  await sendAll(
    older.filter(({ id }) => staying.has(keyOf(id))),
    () => true,
  )
  return sendAll(subjects, isFoundation)
}

function isFoundation({ id }: Subject): boolean {
  return isCrd(id) || kindKeyOf(id) === kindKeyOf(NAMESPACES)
}
