import type { NextAndPrevious } from '../objects/fields/at-risk.ts'
import {
  ARGO_CD_MANAGER,
  clientSideEntries,
  HELM_MANAGER,
  KUBECTL,
  KUBECTL_CLIENT_SIDE,
} from '../objects/fields/managers.ts'
import type { LiveMetadata, ObjectId } from '../objects/object.ts'
import type { Destination, OwningApplication } from './results.ts'

/** What is known, from outside an object, of who will apply it next. */
export interface ApplierFacts {
  applications: OwningApplication[]
  /** The release that renders the object, if the helmfile has one. */
  release?: { name: string; serverSide: boolean }
  manifests: NextAndPrevious
  /** A helmfile may be about to apply the object, but has not been rendered yet. */
  mayBeHelms?: boolean
  warnings: string[]
}

export type ApplierLookup = (id: ObjectId, metadata: LiveMetadata) => Promise<ApplierFacts>

/**
 * Chooses the field manager that takes over an object's fields. That is whoever applies it next, since any other would
 * cause conflicts.
 */
export function chooseDestination(
  metadata: LiveMetadata,
  claims: ApplierFacts,
  manager: string | undefined,
): Destination {
  const release = claims.release?.name ?? metadata.annotations?.['meta.helm.sh/release-name'] ?? null
  const sources = clientSideEntries(metadata)
  const to = (target: string | null, ...warnings: string[]): Destination => ({
    target,
    applications: claims.applications,
    release,
    warnings: [...claims.warnings, ...warnings],
  })

  if (manager) return to(manager)
  if (claims.applications.length > 0) return to(ARGO_CD_MANAGER)
  if (claims.release?.serverSide) return to(HELM_MANAGER)
  if (sources.length === 0 || claims.mayBeHelms) return to(null)
  if (!release && sources.every((source) => source.manager === KUBECTL_CLIENT_SIDE)) {
    return to(
      KUBECTL,
      'kubectl keeps it, and its next apply needs --server-side. If a helmfile is to apply it, pass -f.',
    )
  }
  const remedy = claims.release
    ? 'Syncing with Helm 4 through shipstep hands it over.'
    : 'Name its next applier with -f, --argocd-context or --manager.'
  return to(
    null,
    `Ownership stays client-side: a server-side apply will conflict with it, and fields dropped from its manifest will not be pruned. ${remedy}`,
  )
}
