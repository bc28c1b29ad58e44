import { type ApplyMode, applyMode } from '../../../../clients/argocd/apply-mode.ts'
import {
  applicationsByFile,
  type DeclaredApplication,
} from '../../../../clients/argocd/declared-application.ts'
import { DEFAULT_TRACKING, getsTracking, withTracking } from '../../../../clients/argocd/tracking.ts'
import { clusterScopeTest, inNamespace } from '../../../../objects/cluster-scope.ts'
import { type CrdSpec, parseCrd } from '../../../../objects/crd.ts'
import { clientSideBytes, type FieldSize, largestFields } from '../../../../objects/fields/annotation-size.ts'
import type { DocumentPath } from '../../../../objects/manifests/documents.ts'
import type { LocatedManifest } from '../../../../objects/manifests/parse.ts'
import { idOf, keyOf, type Manifest, type ObjectId } from '../../../../objects/object.ts'
import type { Finding, Severity } from '../../../model/finding.ts'

export type ApplierName = 'kubectl' | 'kubectl-ssa' | 'helm' | 'argocd' | 'flux'

/** Who applies the manifests, and where. */
export interface Delivery {
  applier: ApplierName
  namespace?: string | undefined
  application?: DeclaredApplication | undefined
  /** Whether each Application among the manifests counts as the applier of the path that it names. */
  followsApplications?: boolean
  /** The cluster's minor version, such as `1.34`. */
  kubeVersion?: string
}

/** An object as its applier will send it, which is what a manifest rule checks. */
export interface AppliedManifest {
  source: LocatedManifest
  delivery: Delivery
  /** The manifest with its final namespace, and with Argo CD's tracking annotation. */
  manifest: Manifest
  id: ObjectId
  mode: ApplyMode
  /** The annotation total that a client-side apply would store, whatever the mode. */
  annotationBytes: number
  largestFields: FieldSize[]
  /** An earlier definition of the same object, in what is applied together. */
  firstDefinition?: LocatedManifest
  /** What the CRDs among the manifests define. */
  definitions: CrdSpec[]
}

export function asApplied(sources: LocatedManifest[], common: Delivery): AppliedManifest[] {
  const definitions = sources.flatMap(({ manifest }) => parseCrd(manifest) ?? [])
  const ownersOf = applicationsByFile(common.followsApplications ? sources : [])
  const delivered = sources.flatMap((source) => {
    const deliveries = ownersOf(source.file).map(
      (application): Delivery => ({ ...common, applier: 'argocd', application }),
    )
    return (deliveries.length > 0 ? deliveries : [common]).map((delivery) => ({ source, delivery }))
  })
  const firsts = new Map<string, LocatedManifest>()
  const isClusterScoped = clusterScopeTest(sources.map(({ manifest }) => manifest))
  return delivered.map(({ source, delivery }) => {
    const fallback =
      delivery.application?.destinationNamespace ?? source.defaultNamespace ?? delivery.namespace ?? 'default'
    const placed = inNamespace(source.manifest, isClusterScoped(source.manifest) ? undefined : fallback)
    const id = idOf(placed)
    // If the Application is unknown, a one-letter name keeps the annotation size a lower bound.
    const tracking = { ...DEFAULT_TRACKING, instanceName: delivery.application?.instanceName ?? 'a' }
    const isMarked = delivery.applier === 'argocd' && getsTracking(source.manifest)
    const manifest = isMarked ? withTracking(placed, tracking, fallback) : placed
    const annotationBytes = clientSideBytes(manifest) - (source.excessBytes ?? 0)
    const mode = modeOf(manifest, delivery)
    const key = JSON.stringify([
      delivery.application?.instanceName,
      source.appliedWith ?? source.file,
      keyOf(id),
    ])
    const first = firsts.get(key) ?? source
    firsts.set(key, first)
    const firstDefinition = first === source ? undefined : first
    return {
      source,
      delivery,
      manifest,
      id,
      mode,
      annotationBytes,
      largestFields: largestFields(manifest),
      firstDefinition,
      definitions,
    }
  })
}

function modeOf({ metadata }: Manifest, { applier, application }: Delivery): ApplyMode {
  // Helm 3 patches on the client side, but it too writes no last-applied annotation.
  if (applier === 'kubectl-ssa' || applier === 'helm' || applier === 'flux') return 'server-side'
  const syncOptions = application?.syncOptions.filter((option) => typeof option === 'string') ?? []
  return applyMode(syncOptions, metadata.annotations)
}

export interface ManifestVerdict extends Pick<Finding, 'severity' | 'message' | 'fix'> {
  /** The field to point at, if not the whole object. */
  at?: DocumentPath
}

export interface ManifestRule {
  id: string
  check(subject: AppliedManifest): ManifestVerdict[]
}

/** What only server-side apply refuses is an error under it, and a warning until the object moves to it. */
export function serverSideSeverity({ mode }: AppliedManifest): Severity {
  return mode === 'server-side' ? 'error' : 'warning'
}
