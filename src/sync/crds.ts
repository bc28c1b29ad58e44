import { isDeepStrictEqual } from 'node:util'
import { ShipstepError } from '../errors.ts'
import { HELM } from '../fields/managers.ts'
import { isOn } from '../helmfile/flags.ts'
import type { Project } from '../helmfile/project.ts'
import { labelOf } from '../helmfile/state.ts'
import { CRDS } from '../kube/resource.ts'
import { keyOf, nameOf } from '../objects/object.ts'
import type { Blocker } from '../rules/finding.ts'
import type { Session } from '../session/session.ts'
import { poll } from '../time.ts'
import { definitionIn, type Survey, type SyncObject } from './survey.ts'

const ESTABLISH_LIMIT_MS = 60_000

interface Crd {
  status?: { conditions?: { type: string; status: string; message?: string }[] }
}

/** What is in the charts' `crds/` folders, once each. */
export function crdsOf({ objects }: Survey): SyncObject[] {
  const crds = objects.filter(({ origin }) => origin === 'crds')
  return [...new Map(crds.map((crd) => [keyOf(crd.id), crd])).values()]
}

/** With two different copies, whichever came last would win, and might be the older. */
export function rivalCrds(survey: Survey): Blocker[] {
  return crdsOf(survey).flatMap((crd): Blocker[] => {
    const rival = survey.objects.find(
      ({ id, manifest }) =>
        keyOf(id) === keyOf(crd.id) && !isDeepStrictEqual(manifest.spec, crd.manifest.spec),
    )
    if (!rival) return []
    const message = `Releases ${labelOf(rival.release)} and ${labelOf(crd.release)} ship different copies of it`
    return [
      { rule: 'crd-update', object: crd.id, message, fix: 'Ship it in one chart only, or pass --skip-crds.' },
    ]
  })
}

export function isForced({ options }: Project, { release }: SyncObject): boolean {
  return options.forceConflicts || isOn(release.flags, '--force-conflicts')
}

/** Helm never upgrades `crds/`. This applies them, as Helm 4 would on a first install, and deletes none. */
export async function applyCrds(session: Session, survey: Survey): Promise<void> {
  const crds = crdsOf(survey)
  for (const crd of crds) {
    const resource = survey.discovery.find(crd.manifest)
    if (!resource) {
      throw new ShipstepError(
        `${nameOf(crd.id)} in ${crd.file} is of ${crd.manifest.apiVersion}, which the cluster does not serve`,
        'Update the chart, or pass --skip-crds.',
      )
    }
    await session.kube.apply(resource, crd.manifest, { manager: HELM, force: isForced(survey.project, crd) })
    session.log.info(`Applied ${nameOf(crd.id)}`)
  }
  for (const { id } of crds.filter(({ manifest }) => definitionIn(manifest)))
    await awaitEstablished(session, id.name)
}

async function awaitEstablished({ kube, signal }: Session, name: string): Promise<void> {
  const isEstablished = async (): Promise<boolean> => {
    const conditions = (await kube.get<Crd>(CRDS, { name }))?.status?.conditions ?? []
    const refusal = conditions.find(({ type, status }) => type === 'NamesAccepted' && status === 'False')
    if (refusal)
      throw new ShipstepError(`CRD ${name} was not accepted: ${refusal.message}`, 'Mend its spec.names.')
    return conditions.some(({ type, status }) => type === 'Established' && status === 'True')
  }
  if (await poll(isEstablished, { timeoutMs: ESTABLISH_LIMIT_MS, signal: signal() })) return
  throw new ShipstepError(
    `CRD ${name} did not become established`,
    'See its conditions with `kubectl describe`.',
  )
}
