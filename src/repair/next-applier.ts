import { deploysTo } from '../clients/argocd/application.ts'
import { listApplications } from '../clients/argocd/installation.ts'
import { indexOwners } from '../clients/argocd/ownership.ts'
import type { NextAndPrevious } from '../objects/fields/at-risk.ts'
import { HELM_MANAGER } from '../objects/fields/managers.ts'
import { idOf, keyOf, type Manifest, type ObjectId } from '../objects/object.ts'
import type { Session } from '../state/session.ts'
import { messageWithHint, ShipstepError } from '../util/errors.ts'
import { lazy } from '../util/lazy.ts'
import type { ApplierFacts, ApplierLookup } from './destination.ts'

/** What a helmfile says of one object. */
export interface RenderedByHelm extends NextAndPrevious {
  release: ApplierFacts['release']
}

export interface ApplierSources {
  /** Returns the helmfile's objects by key, or undefined while it must not be rendered yet. */
  rendered?: () => Promise<Map<string, RenderedByHelm> | undefined>
  /** Warn once, instead of for each object, that an Application has not listed its objects. */
  warnsOnce?: boolean
  /** The manifests that the next applier will apply. They take precedence over the helmfile's. */
  manifests?: Manifest[]
  /** The next applier, if it is already known. */
  manager?: string
}

/**
 * Returns a lookup of who applies an object next. It reads Applications and renders the helmfile only when first
 * called.
 */
export function createApplierLookup({ argocd, warnOnce }: Session, sources: ApplierSources): ApplierLookup {
  const { manifests = [], manager, warnsOnce } = sources
  const owners = lazy(async () => {
    const applications = await listApplications(argocd).catch((error: unknown) => {
      // Ignore a failed listing if `manager` was given, since the Applications then only add detail to the report.
      if (manager && error instanceof ShipstepError) return []
      throw error
    })
    return indexOwners(applications.filter((application) => deploysTo(application, argocd.destinations)))
  })
  const rendered = lazy(async () => sources.rendered?.())

  return async (id, metadata) => {
    try {
      const helmfile = await rendered()
      const renderedByHelm = helmfile?.get(keyOf(id))
      const next = findManifest(manifests, id) ?? renderedByHelm?.next
      const { applications, warnings, blindSpot } = (await owners())(id, metadata, next)
      if (blindSpot && warnsOnce) warnOnce(blindSpot)
      else if (blindSpot) warnings.push(blindSpot)
      // Helm's record tells what Helm applied, and nothing of what Argo CD did.
      const isHelms = manager ? manager === HELM_MANAGER : applications.length === 0
      return {
        applications,
        release: renderedByHelm?.release,
        manifests: { next, previous: isHelms ? renderedByHelm?.previous : undefined },
        mayBeHelms: sources.rendered && !helmfile,
        warnings,
      }
    } catch (error) {
      // Wrap the error, so that a 404 from this lookup is not taken to mean that the object is gone.
      throw new ShipstepError(`Cannot tell who applies it next: ${messageWithHint(error)}`, undefined, {
        cause: error,
      })
    }
  }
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
