import pLimit from 'p-limit'
import { ApiError, orApiError } from '../../../clients/kube/api-error.ts'
import { ensureNamespace } from '../../../clients/kube/namespaces.ts'
import { awaitEstablished } from '../../../deploy/helm/crds.ts'
import { parseCrd } from '../../../objects/crd.ts'
import { KUBECTL } from '../../../objects/fields/managers.ts'
import { isCrd, NAMESPACES } from '../../../objects/kinds.ts'
import { isHook } from '../../../objects/manifests/shape.ts'
import { keyOf, kindKeyOf } from '../../../objects/object.ts'
import type { Finding } from '../../../plan/model/finding.ts'
import type { AppliedManifest } from '../../../plan/rules/manifest/support/rule.ts'
import { DEFAULT_CONCURRENCY, type Session } from '../../../state/session.ts'
import { poll } from '../../../util/time.ts'
import type { Sandbox } from '../../sandbox/sandbox.ts'
import { findingsOn } from './live.ts'

const DISCOVERY_LAG_MS = 5000

/** What a plan finds in an empty API server, once that has the CRDs, the namespaces and the older versions of these objects. */
export async function sandboxFindings(
  sandbox: Sandbox,
  session: Session,
  subjects: AppliedManifest[],
  older: AppliedManifest[],
): Promise<Finding[]> {
  const staying = new Set(
    subjects.filter(({ manifest }) => !isHook(manifest.metadata)).map(({ id }) => keyOf(id)),
  )
  const old = older.filter(({ id }) => staying.has(keyOf(id)))
  await store(sandbox, old.filter(isFoundation))
  for (const namespace of new Set(subjects.map(({ id }) => id.namespace).filter(Boolean)))
    await orApiError(ensureNamespace(sandbox.kube, namespace))
  await store(
    sandbox,
    old.filter((it) => !isFoundation(it)),
  )
  await store(sandbox, subjects.filter(isFoundation))
  const findings = await findingsOn(session, subjects, ({ id }, discovery) =>
    discovery.versionsOf(id).length > 0 ? ['address-ranges'] : ['kinds'],
  )
  // An empty server has none of the real one's policies, and the manifest rules have its other warnings.
  return findings.filter(({ rule }) => rule !== 'server-warning')
}

/** What the server refuses here was never there, or the plan will name it. */
async function store({ kube, signal }: Sandbox, subjects: AppliedManifest[]): Promise<void> {
  const discovery = await kube.discover()
  const definitions = await pLimit(DEFAULT_CONCURRENCY).map(subjects, async ({ id, manifest }) => {
    const resource = discovery.find(manifest)
    const stored =
      resource && (await orApiError(kube.apply(resource, manifest, { manager: KUBECTL, force: true })))
    if (!stored || stored instanceof ApiError || !isCrd(id)) return []
    await awaitEstablished({ kube, signal: () => signal }, [id.name])
    return parseCrd(manifest) ?? []
  })
  // Discovery lags a moment behind the condition.
  const areServed = async (): Promise<boolean> =>
    (await kube.discover()).changesBy(definitions.flat()).added.length === 0
  await poll(areServed, { timeoutMs: DISCOVERY_LAG_MS, signal })
}

function isFoundation({ id }: AppliedManifest): boolean {
  return isCrd(id) || kindKeyOf(id) === kindKeyOf(NAMESPACES)
}
