import type { DesiredObject } from '../changes/unit.ts'
import { ShipstepError } from '../errors.ts'
import { about } from '../kube/api-error.ts'
import { CRDS } from '../kube/resource.ts'
import { isCrd } from '../objects/crd.ts'
import { keyOf, nameOf } from '../objects/object.ts'
import type { ChangeSet } from '../rules/change-set.ts'
import type { Session } from '../session/session.ts'
import { poll } from '../time.ts'

const ESTABLISH_LIMIT_MS = 60_000

interface Crd {
  status?: { conditions?: { type: string; status: string; message?: string }[] }
}

/** Helm never upgrades `crds/`. This applies them, as Helm 4 would on a first install, and deletes none. */
export async function applyCrds(
  session: Session,
  changeSet: ChangeSet,
  crds = crdsToApply(changeSet),
): Promise<void> {
  const { discovery, changes } = changeSet
  const unchanged = new Set(changes.filter(({ action }) => action === 'none').map(({ id }) => keyOf(id)))
  for (const { id, file, manifest, unit } of crds) {
    const resource = discovery.find(manifest) ?? (await session.kube.discover()).find(manifest)
    if (!resource) {
      throw new ShipstepError(
        `${nameOf(id)} in ${file} is of ${manifest.apiVersion}, which the cluster does not serve`,
        'Update the chart, or pass --skip-crds.',
      )
    }
    await about(
      nameOf(id),
      session.kube.apply(resource, manifest, {
        manager: unit.applier.manager,
        force: unit.applier.forcesConflicts,
      }),
    )
    if (!unchanged.has(keyOf(id))) session.log.info(`Applied ${nameOf(id)}`)
  }
  for (const { id } of crds) if (isCrd(id)) await awaitEstablished(session, id.name)
}

/** Those of `crds/` that an apply would change, in content or in ownership. */
function crdsToApply({ changes, repairs }: ChangeSet): DesiredObject[] {
  const handedOver = new Set(repairs.objects.map(keyOf))
  return changes
    .filter(({ id, action, uncertainty }) => action !== 'none' || uncertainty || handedOver.has(keyOf(id)))
    .flatMap(({ desired }) => (desired?.origin === 'crds' ? [desired] : []))
}

export async function awaitEstablished(
  { kube, signal }: Pick<Session, 'kube' | 'signal'>,
  name: string,
): Promise<void> {
  const isEstablished = async (): Promise<boolean> => {
    const conditions = (await kube.get<Crd>(CRDS, { name }))?.status?.conditions ?? []
    const refusal = conditions.find(({ type, status }) => type === 'NamesAccepted' && status === 'False')
    if (refusal)
      throw new ShipstepError(`CRD ${name} was not accepted: ${refusal.message}`, 'Fix its spec.names.')
    return conditions.some(({ type, status }) => type === 'Established' && status === 'True')
  }
  if (await poll(isEstablished, { timeoutMs: ESTABLISH_LIMIT_MS, signal: signal() })) return
  throw new ShipstepError(
    `CRD ${name} did not become established`,
    'See its conditions with `kubectl describe`.',
  )
}
