import pLimit from 'p-limit'
import { overlaps } from '../changes/compare.ts'
import { readCrdUsage } from '../changes/crd-usage.ts'
import { readChanges, unjudgedForecast } from '../changes/forecast.ts'
import { targetBetween } from '../changes/offline.ts'
import { isBuiltIn } from '../changes/patch-schemas.ts'
import { fromManifests } from '../changes/predict.ts'
import { ShipstepError } from '../errors.ts'
import { KUBECTL } from '../fields/managers.ts'
import { ApiError } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import type { Discovery } from '../kube/discovery.ts'
import { ensureNamespace } from '../kube/namespaces.ts'
import type { Resource } from '../kube/resource.ts'
import { NAMESPACES } from '../kube/resource.ts'
import { isHook } from '../manifests/shape.ts'
import { definitionIn, isCrd } from '../objects/crd.ts'
import type { Manifest } from '../objects/object.ts'
import { keyOf, kindKeyOf, nameOf } from '../objects/object.ts'
import { applyRules } from '../rules/catalogue.ts'
import { crdDropsData } from '../rules/changes/crd-drops-data.ts'
import { crdInvalidatesObjects } from '../rules/changes/crd-invalidates-objects.ts'
import type { Finding } from '../rules/finding.ts'
import type { Subject } from '../rules/manifest/support/subject.ts'
import type { Sandbox } from '../sandbox/sandbox.ts'
import type { Session } from '../session/session.ts'
import { DEFAULT_CONCURRENCY } from '../session/session.ts'
import { awaitEstablished } from '../sync/crds.ts'
import { ruleContextOf } from '../sync/preflight.ts'
import { asBundle } from './against.ts'

const MANAGER = 'shipstep-check'
// The answer depends on the address and port ranges of the real cluster.
const OUT_OF_RANGE = /failed to allocate IP|provided port is not in the valid range/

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

/** What the real cluster says to each object, and what a new CRD would do to its objects. It writes nothing. */
export async function liveFindings(session: Session, subjects: Subject[]): Promise<Finding[]> {
  const { kube } = session
  const discovery = await kube.discover()
  const target = targetBetween(discovery, [], [asBundle(subjects.filter(({ id }) => isCrd(id)))])
  const limit = pLimit(DEFAULT_CONCURRENCY)
  const paired = await readChanges(session, target)
  const crds = await limit.map(paired, async (change) => ({
    ...fromManifests(change, ''),
    usage: await readCrdUsage(kube, change, paired),
  }))
  const redefined = crds
    .filter(({ fields }) => fields.some(({ path }) => overlaps(path, '.spec.versions')))
    .flatMap(({ desired }) => definitionIn(desired?.manifest) ?? [])
    .map(kindKeyOf)
  const send = (subject: Subject, resource: Resource, manifest: Manifest): Promise<unknown> => {
    // Only `kubectl apply --server-side` stops at a conflict.
    const force = subject.delivery.applier !== 'kubectl-ssa'
    return dryRun(kube, resource, manifest, subject, { manager: KUBECTL, force })
  }
  const verdicts = await limit.map(
    subjects.filter(({ manifest }) => !isHook(manifest.metadata)),
    (subject) =>
      redefined.includes(kindKeyOf(subject.id))
        ? [unjudged(subject, 'Its CRD arrives or changes with it', 'Add --sandbox to have it judged.')]
        : judged(subject, discovery, 'live', send),
  )
  const context = ruleContextOf(session)
  return [
    ...verdicts.flat(),
    ...applyRules([crdDropsData, crdInvalidatesObjects], unjudgedForecast(target, crds), context),
  ]
}

function isFoundation({ id }: Subject): boolean {
  return isCrd(id) || kindKeyOf(id) === kindKeyOf(NAMESPACES)
}

/** A client-side apply creates what is absent. Unlike a server-side one, that takes a repeated list key. */
async function dryRun(
  kube: KubeClient,
  resource: Resource,
  manifest: Manifest,
  { mode }: Subject,
  options: { manager: string; force: boolean },
): Promise<unknown> {
  return mode === 'server-side' || (await kube.getMetadata(resource, manifest.metadata))
    ? kube.apply(resource, manifest, { ...options, dryRun: true })
    : kube.tryCreating(resource, manifest, 'Strict')
}

async function judged(
  subject: Subject,
  discovery: Discovery,
  server: 'sandbox' | 'live',
  send: (subject: Subject, resource: Resource, manifest: Manifest) => Promise<unknown>,
): Promise<Finding[]> {
  const { id, manifest } = subject
  const resource = discovery.find(manifest)
  if (!resource) {
    return server === 'live' || isBuiltIn(id.group) || discovery.versionsOf(id).length > 0
      ? [rejected(subject, `The API server does not serve ${manifest.kind} in ${manifest.apiVersion}`)]
      : [
          unjudged(
            subject,
            'The API server cannot judge it without its CRD',
            'Add the CRD to the paths that you check.',
          ),
        ]
  }
  const { namespace = 'default', ...rest } = manifest.metadata
  try {
    await send(subject, resource, {
      ...manifest,
      metadata: resource.namespaced ? { ...rest, namespace } : rest,
    })
    return []
  } catch (error) {
    if (!(error instanceof ApiError)) throw error
    const { status, message } = error
    if (status === 409)
      return [
        {
          ...rejected(subject, message),
          rule: 'apply-conflict',
          fix: 'Give the manifest the live value, or apply it with --force-conflicts.',
        },
      ]
    if (status === 404 || (server === 'sandbox' && (status === 403 || OUT_OF_RANGE.test(message))))
      return [
        unjudged(
          subject,
          `It depends on what else the cluster will have: ${message}`,
          'No action is needed if it will have that.',
        ),
      ]
    if (status < 500 || error.isSchemaMismatch)
      return [rejected(subject, `The API server rejects it: ${message}`)]
    throw new ShipstepError(`${nameOf(id)}: ${message}`, 'Fix the cause, and run the check again.')
  }
}

function rejected({ id, source: { file, line } }: Subject, message: string): Finding {
  return {
    rule: 'invalid-object',
    severity: 'error',
    object: id,
    file,
    line,
    message,
    fix: 'Fix the manifest.',
  }
}

function unjudged(subject: Subject, message: string, fix: string): Finding {
  return { ...rejected(subject, message), rule: 'not-previewed', severity: 'warning', fix }
}
