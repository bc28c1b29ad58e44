import { deploysTo } from '../argocd/application.ts'
import { listApplications } from '../argocd/installation.ts'
import { indexOwners } from '../argocd/ownership.ts'
import { explain, ShipstepError } from '../errors.ts'
import { HELM } from '../fields/managers.ts'
import { lazy } from '../lazy.ts'
import { idOf, keyOf, type Manifest, type ObjectId } from '../objects/object.ts'
import type { Session } from '../session/session.ts'
import type { Survey, SyncObject } from '../sync/survey.ts'
import type { Evidence } from './target.ts'

export interface Sources {
  /** The rendered helmfile, if there is one. */
  survey?: () => Promise<Survey>
  /** What the next applier will apply. These beat the helmfile's. */
  manifests?: Manifest[]
  /** The next applier, if it is already known. */
  manager?: string
}

/** Finds out who applies an object next. Nothing is fetched or rendered until an object needs it. */
export function gatherEvidence({ argocd }: Session, { survey, manifests = [], manager }: Sources): Evidence {
  const owners = lazy(async () => {
    const applications = await listApplications(argocd).catch((error: unknown) => {
      // With the applier known, Applications only add detail to the report.
      if (manager && error instanceof ShipstepError) return []
      throw error
    })
    return indexOwners(applications.filter((application) => deploysTo(application, argocd.destinations)))
  })
  const rendered = lazy(async () => {
    const objects = (await survey?.())?.objects.filter(({ origin }) => origin !== 'hook') ?? []
    return new Map(objects.map((object) => [keyOf(object.id), object]))
  })

  return async (id, metadata) => {
    try {
      const object = (await rendered()).get(keyOf(id))
      const next = findManifest(manifests, id) ?? object?.manifest
      const { applications, warnings } = (await owners())(id, metadata, next)
      // Helm's record tells what Helm applied, and nothing of what Argo CD did.
      const isHelms = manager ? manager === HELM : applications.length === 0
      return {
        applications,
        release: object && { name: object.release.name, serverSide: object.serverSide },
        manifests: { next, previous: isHelms ? await previousOf(object) : undefined },
        warnings,
      }
    } catch (error) {
      // Wrapped, so that a 404 on the way is not taken for the object's own.
      throw new ShipstepError(`Cannot tell who applies it next: ${explain(error)}`, undefined, {
        cause: error,
      })
    }
  }
}

async function previousOf(object: SyncObject | undefined): Promise<Manifest | undefined> {
  const record = await object?.history?.current()
  return object && record && findManifest(record.manifests(), object.id)
}

/** A manifest without a namespace stands for the object in whichever namespace it was applied to. */
function findManifest(manifests: Manifest[], id: ObjectId): Manifest | undefined {
  const namesakes = manifests.filter(
    (manifest) =>
      manifest.metadata.name === id.name &&
      keyOf({ ...idOf(manifest), namespace: id.namespace }) === keyOf(id),
  )
  return (
    namesakes.find(({ metadata }) => metadata.namespace === id.namespace) ??
    namesakes.find(({ metadata }) => !metadata.namespace || !id.namespace)
  )
}
