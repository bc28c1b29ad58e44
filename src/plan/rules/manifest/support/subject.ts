import { type ApplyMode, applyMode } from '../../../../clients/argocd/apply-mode.ts'
import {
  applicationsByFile,
  type DeclaredApplication,
} from '../../../../clients/argocd/declared-application.ts'
import { DEFAULT_TRACKING, getsTracking, withTracking } from '../../../../clients/argocd/tracking.ts'
import { clusterScopeTest } from '../../../../objects/cluster-scope.ts'
import { type CrdSpec, parseCrd } from '../../../../objects/crd.ts'
import { clientSideBytes, type FieldSize, largestFields } from '../../../../objects/fields/annotation-size.ts'
import type { LocatedManifest } from '../../../../objects/manifests/parse.ts'
import { idOf, keyOf, type Manifest, type ObjectId } from '../../../../objects/object.ts'

export type ApplierName = 'kubectl' | 'kubectl-ssa' | 'helm' | 'argocd' | 'flux'

/** Who applies the manifests, and where. */
export interface Delivery {
  applier: ApplierName
  namespace?: string | undefined
  application?: DeclaredApplication | undefined
  /** Each Application among the manifests delivers the path that it names. */
  followsApplications?: boolean
  /** The cluster's minor version, such as `1.34`. */
  kubeVersion?: string
}

/** An object as its applier will send it. Rules look at this. */
export interface Subject {
  source: LocatedManifest
  delivery: Delivery
  /** With the namespace that it lands in, and with Argo CD's tracking annotation. */
  manifest: Manifest
  id: ObjectId
  mode: ApplyMode
  /** The annotation total that a client-side apply would store, whatever the mode. */
  annotationBytes: number
  largestFields: FieldSize[]
  /** An earlier definition of the same object, in what is applied together. */
  twin?: LocatedManifest
  /** What the CRDs among the manifests define. */
  definitions: CrdSpec[]
}

export function subjectsOf(sources: LocatedManifest[], common: Delivery): Subject[] {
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
    const { namespace = fallback, ...rest } = source.manifest.metadata
    const metadata = isClusterScoped(source.manifest) ? rest : { ...rest, namespace }
    const placed = { ...source.manifest, metadata }
    const id = idOf(placed)
    // Without the Application, the shortest name keeps the total a lower bound.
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
    const twin = first === source ? undefined : first
    return {
      source,
      delivery,
      manifest,
      id,
      mode,
      annotationBytes,
      largestFields: largestFields(manifest),
      twin,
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
