import pLimit from 'p-limit'
import { ApiError, orApiError } from '../../../clients/kube/api-error.ts'
import { ensureNamespace } from '../../../clients/kube/namespaces.ts'
import { awaitEstablished } from '../../../deploy/helm/crds.ts'
import { parseCrd } from '../../../objects/crd.ts'
import { KUBECTL } from '../../../objects/fields/managers.ts'
import { isCrd, isKind, NAMESPACES } from '../../../objects/kinds.ts'
import { isHook } from '../../../objects/manifests/shape.ts'
import { keyOf } from '../../../objects/object.ts'
import type { Finding } from '../../../plan/model/finding.ts'
import type { AppliedManifest } from '../../../plan/rules/manifest/support/rule.ts'
import { DEFAULT_CONCURRENCY, type Session, type SessionConfig } from '../../../state/session.ts'
import { ShipstepError } from '../../../util/errors.ts'
import { poll } from '../../../util/time.ts'
import { connect, withSandboxTarget } from '../../connect.ts'
import { type Sandbox, withSandbox } from '../../sandbox/sandbox.ts'
import { planManifests } from './live.ts'

const DISCOVERY_LAG_MS = 5000

/** Has a throwaway API server of this minor version judge the objects, as updates of the older ones. */
export function checkInSandbox(
  config: SessionConfig,
  minor: string | undefined,
  subjects: AppliedManifest[],
  older: AppliedManifest[],
): Promise<Finding[]> {
  return withSandbox(config, { minor, withControllers: false }, async (sandbox) => {
    if (sandbox.gaps.length > 0)
      throw new ShipstepError(sandbox.gaps.join('. '), 'Name other binaries, or leave out --kube-version.')
    const session = await connect(withSandboxTarget(config, sandbox.kubeconfig, sandbox.kube.context.name))
    return seedAndPlan(sandbox, session, subjects, older)
  })
}

/** Seeds an empty API server with the CRDs, the namespaces and the older objects, and returns what a plan finds there. */
async function seedAndPlan(
  sandbox: Sandbox,
  session: Session,
  subjects: AppliedManifest[],
  older: AppliedManifest[],
): Promise<Finding[]> {
  const staying = new Set(
    subjects.filter(({ manifest }) => !isHook(manifest.metadata)).map(({ id }) => keyOf(id)),
  )
  const old = older.filter(({ id }) => staying.has(keyOf(id)))
  await seed(sandbox, old.filter(isCrdOrNamespace))
  for (const namespace of new Set(subjects.map(({ id }) => id.namespace).filter(Boolean)))
    await orApiError(ensureNamespace(sandbox.kube, namespace))
  await seed(
    sandbox,
    old.filter((it) => !isCrdOrNamespace(it)),
  )
  await seed(sandbox, subjects.filter(isCrdOrNamespace))
  const findings = await planManifests(session, subjects, ({ id }, discovery) =>
    discovery.versionsOf(id).length > 0 ? ['address-ranges'] : ['kinds'],
  )
  // Drop the server's warnings: a sandbox has none of the real cluster's policies, and the manifest rules cover the
  // rest.
  return findings.filter(({ rule }) => rule !== 'server-warning')
}

/**
 * Applies objects to the sandbox. A refusal is ignored: an older object never existed, and the plan reports a newer
 * one.
 */
async function seed({ kube, signal }: Sandbox, subjects: AppliedManifest[]): Promise<void> {
  const discovery = await kube.discover()
  const definitions = await pLimit(DEFAULT_CONCURRENCY).map(subjects, async ({ id, manifest }) => {
    const resource = discovery.find(manifest)
    const stored =
      resource && (await orApiError(kube.apply(resource, manifest, { manager: KUBECTL, force: true })))
    if (!stored || stored instanceof ApiError || !isCrd(id)) return []
    await awaitEstablished({ kube, signal: () => signal }, [id.name])
    return parseCrd(manifest) ?? []
  })
  // Discovery lists a CRD a moment after it has become Established.
  const areServed = async (): Promise<boolean> =>
    (await kube.discover()).changesBy(definitions.flat()).added.length === 0
  await poll(areServed, { timeoutMs: DISCOVERY_LAG_MS, signal })
}

function isCrdOrNamespace({ id }: AppliedManifest): boolean {
  return isCrd(id) || isKind(id, NAMESPACES)
}
