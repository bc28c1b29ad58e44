import { ANNOTATIONS_PATH } from '../../objects/fields/field-path.ts'
import { ARGO_CD, clientSideEntries, fieldsOf } from '../../objects/fields/managers.ts'
import { keyOf, type LiveMetadata, type Manifest, type ObjectId } from '../../objects/object.ts'
import {
  type Application,
  applicationName,
  hasServerSideApply,
  listedBy,
  syncOptionsOf,
} from './application.ts'
import { type ApplyMode, applyMode, SYNC_OPTIONS_ANNOTATION } from './apply-mode.ts'
import { isNameOf, trackingApplication } from './tracking.ts'

export interface Ownership {
  applications: { namespace: string; name: string; mode: ApplyMode }[]
  warnings: string[]
  /** Why an Application may own it all the same. */
  blindSpot?: string
}

interface Listing {
  application: Application
  /** It is no longer in Git. */
  requiresPruning?: boolean
  /** A Namespace that the Application does not list, but labels through managedNamespaceMetadata. */
  isManagedNamespace?: boolean
}

const NEEDS_SERVER_SIDE =
  'applies client-side, so its next sync writes last-applied again. Add to its spec.syncPolicy.syncOptions: - ServerSideApply=true'

/** Takes back the advice to turn on server-side apply, for the Applications where the same run has done so. */
export function withoutSettledWarnings<T extends { objects: { warnings: string[] }[] }>(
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

/** CRDs carry no tracking metadata, so `status.resources` is the only link that holds for every kind. */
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
    for (const { requiresPruning, ...id } of listedBy(application)) add(id, { application, requiresPruning })
    const { destination, syncPolicy } = application.spec
    if (syncPolicy?.managedNamespaceMetadata && destination.namespace) {
      add(
        { group: '', kind: 'Namespace', namespace: '', name: destination.namespace },
        { application, isManagedNamespace: true },
      )
    }
  }
  const unlisted = applications.filter(hasNotListed).map(applicationName)
  return (id, metadata, next) => {
    const ownership = describe(index.get(keyOf(id)) ?? [], id, metadata, next)
    if (ownership.applications.length === 0 && unlisted.length > 0) {
      ownership.blindSpot = `Argo CD has not listed the objects of ${unlisted[0]}${unlisted.length > 1 ? ` and ${unlisted.length - 1} more` : ''}. If it applies an object that is repaired here, pass --manager ${ARGO_CD}.`
    }
    return ownership
  }
}

/** It is new, or Argo CD cannot read its source. */
function hasNotListed({ status }: Application): boolean {
  return !status?.resources && (status?.sync?.status ?? 'Unknown') === 'Unknown'
}

function describe(
  all: Listing[],
  id: ObjectId,
  metadata: LiveMetadata,
  next: Manifest | undefined,
): Ownership {
  const tracker = trackingApplication(id, metadata)
  const confirmed = all.filter(({ application }) => isNameOf(application.metadata, tracker))
  const listings = confirmed.length > 0 ? confirmed : all
  const ownership: Ownership = { applications: [], warnings: [] }
  if (tracker && listings.length === 0) {
    ownership.warnings.push(
      `Tracked by Application ${tracker}, which was not found. If Argo CD runs elsewhere, pass --argocd-context and --argocd-destination.`,
    )
  }
  const managers = clientSideEntries(metadata).map(({ manager }) => manager)
  for (const { application, requiresPruning, isManagedNamespace } of listings) {
    const desired = next ? next.metadata.annotations : annotationsFromGit(metadata)
    const mode = isManagedNamespace
      ? 'server-side'
      : applyMode(syncOptionsOf(application), desired, metadata.annotations)
    const { namespace = '', name } = application.metadata
    ownership.applications.push({ namespace, name, mode })

    const warn = (text: string): number =>
      ownership.warnings.push(`Application ${applicationName(application)} ${text}`)
    if (mode === 'client-side') {
      warn(
        hasServerSideApply(application)
          ? 'applies it client-side, so its next sync writes last-applied again. Remove ServerSideApply=false from the manifest.'
          : NEEDS_SERVER_SIDE,
      )
    }
    if (requiresPruning) warn('no longer has it in Git, and deletes it when it prunes.')
    const ignored =
      application.spec.ignoreDifferences?.flatMap((rule) => rule.managedFieldsManagers ?? []) ?? []
    for (const manager of managers.filter((candidate) => ignored.includes(candidate))) {
      warn(
        `ignores the fields of ${manager}, which the repair takes from it. Add shipstep-kept to its managedFieldsManagers.`,
      )
    }
  }
  return ownership
}

/** Argo CD heeds the annotation only in the manifest, and it came from there only if Argo CD wrote it. */
export function annotationsFromGit({
  annotations,
  managedFields = [],
}: LiveMetadata): Record<string, string> | undefined {
  const path = [...ANNOTATIONS_PATH, `f:${SYNC_OPTIONS_ANNOTATION}`]
  return managedFields.some((entry) => entry.manager === ARGO_CD && fieldsOf(entry).has(path))
    ? annotations
    : undefined
}
