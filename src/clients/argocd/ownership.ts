import { ANNOTATIONS_PATH } from '../../objects/fields/field-path.ts'
import { ARGO_CD_MANAGER, clientSideEntries, ownedFields } from '../../objects/fields/managers.ts'
import { NAMESPACES } from '../../objects/kinds.ts'
import { keyOf, type LiveMetadata, type Manifest, type ObjectId, objectId } from '../../objects/object.ts'
import {
  type Application,
  applicationName,
  hasServerSideApply,
  listedResources,
  syncOptionsOf,
} from './application.ts'
import { type ApplyMode, applyMode, SYNC_OPTIONS_ANNOTATION } from './apply-mode.ts'
import { matchesTrackingName, trackingApplication } from './tracking.ts'

export interface Ownership {
  applications: { namespace: string; name: string; mode: ApplyMode }[]
  warnings: string[]
  /** Why an Application may own the object although none lists it. */
  blindSpot?: string
}

interface Listing {
  application: Application
  /** The object is no longer in Git. */
  requiresPruning?: boolean
  /** A Namespace that the Application does not list, but labels through managedNamespaceMetadata. */
  isManagedNamespace?: boolean
}

const NEEDS_SERVER_SIDE =
  'applies client-side, so its next sync writes last-applied again. Add to its spec.syncPolicy.syncOptions: - ServerSideApply=true'

/** Takes back the advice to turn on server-side apply, for the Applications where the same run has done so. */
export function withoutServerSideAdvice<T extends { objects: { warnings: string[] }[] }>(
  report: T,
  settled: Set<string>,
): T {
  const stale = [...settled].map((name) => `Application ${name} ${NEEDS_SERVER_SIDE}`)
  const objects = report.objects.map((object) => ({
    ...object,
    warnings: object.warnings.filter((it) => !stale.includes(it)),
  }))
  return { ...report, objects }
}

/**
 * Returns a lookup of the Applications that own an object. It uses `status.resources`, since CRDs carry no tracking
 * metadata.
 */
export function indexOwners(
  applications: Application[],
): (id: ObjectId, metadata: LiveMetadata, next?: Manifest) => Ownership {
  const index = new Map<string, Listing[]>()
  const add = (id: ObjectId, listing: Listing): void => {
    const listings = index.get(keyOf(id)) ?? []
    if (!listings.some(({ application }) => application === listing.application))
      index.set(keyOf(id), [...listings, listing])
  }
  for (const application of applications) {
    for (const { requiresPruning, ...id } of listedResources(application))
      add(id, { application, requiresPruning })
    const { destination, syncPolicy } = application.spec
    if (syncPolicy?.managedNamespaceMetadata && destination.namespace) {
      add(objectId(NAMESPACES, '', destination.namespace), { application, isManagedNamespace: true })
    }
  }
  const unlisted = applications.filter(hasNotListed).map(applicationName)
  return (id, metadata, next) => {
    const ownership = describeOwnership(index.get(keyOf(id)) ?? [], id, metadata, next)
    if (ownership.applications.length === 0 && unlisted.length > 0) {
      ownership.blindSpot = `Argo CD has not listed the objects of ${unlisted[0]}${unlisted.length > 1 ? ` and ${unlisted.length - 1} more` : ''}. If it applies an object that is repaired here, pass --manager ${ARGO_CD_MANAGER}.`
    }
    return ownership
  }
}

/** Whether the Application has listed no resources yet, because it is new or Argo CD cannot read its source. */
function hasNotListed({ status }: Application): boolean {
  return !status?.resources && (status?.sync?.status ?? 'Unknown') === 'Unknown'
}

function describeOwnership(
  all: Listing[],
  id: ObjectId,
  metadata: LiveMetadata,
  next: Manifest | undefined,
): Ownership {
  const tracker = trackingApplication(id, metadata)
  const confirmed = all.filter(({ application }) => matchesTrackingName(application.metadata, tracker))
  const listings = confirmed.length > 0 ? confirmed : all
  const ownership: Ownership = { applications: [], warnings: [] }
  if (tracker && listings.length === 0) {
    ownership.warnings.push(
      `Tracked by Application ${tracker}, which was not found. If Argo CD runs elsewhere, pass --argocd-context and --argocd-destination.`,
    )
  }
  const desired = next ? next.metadata.annotations : annotationsFromGit(metadata)
  for (const listing of listings) {
    const { application, isManagedNamespace } = listing
    const mode = isManagedNamespace
      ? 'server-side'
      : applyMode(syncOptionsOf(application), desired, metadata.annotations)
    const { namespace = '', name } = application.metadata
    ownership.applications.push({ namespace, name, mode })
    for (const warning of repairWarnings(listing, mode, metadata))
      ownership.warnings.push(`Application ${applicationName(application)} ${warning}`)
  }
  return ownership
}

/** Lists how the Application would undo or notice a repair of the object. Each text continues "Application NAME". */
function repairWarnings(
  { application, requiresPruning }: Listing,
  mode: ApplyMode,
  metadata: LiveMetadata,
): string[] {
  const warnings: string[] = []
  if (mode === 'client-side') {
    warnings.push(
      hasServerSideApply(application)
        ? 'applies it client-side, so its next sync writes last-applied again. Remove ServerSideApply=false from the manifest.'
        : NEEDS_SERVER_SIDE,
    )
  }
  if (requiresPruning) warnings.push('no longer has it in Git, and deletes it when it prunes.')
  const ignored =
    application.spec.ignoreDifferences?.flatMap((rule) => rule.managedFieldsManagers ?? []) ?? []
  for (const { manager } of clientSideEntries(metadata).filter((it) => ignored.includes(it.manager))) {
    warnings.push(
      `ignores the fields of ${manager}, which the repair takes from it. Add shipstep-kept to its managedFieldsManagers.`,
    )
  }
  return warnings
}

/**
 * Returns the live annotations if Argo CD wrote the sync options among them. Argo CD heeds only options that come from
 * Git.
 */
export function annotationsFromGit({
  annotations,
  managedFields = [],
}: LiveMetadata): Record<string, string> | undefined {
  const path = [...ANNOTATIONS_PATH, `f:${SYNC_OPTIONS_ANNOTATION}`]
  return managedFields.some((entry) => entry.manager === ARGO_CD_MANAGER && ownedFields(entry).has(path))
    ? annotations
    : undefined
}
