import { type Application, syncOptionsOf } from '../../../clients/argocd/application.ts'
import { type ApplyMode, applyMode, ownSyncOptions } from '../../../clients/argocd/apply-mode.ts'
import { removalOptionOf, survivesCascade } from '../../../clients/argocd/cascade.ts'
import type { ArgoCdSettings } from '../../../clients/argocd/settings.ts'
import { isTracked, type Tracking } from '../../../clients/argocd/tracking.ts'
import { ARGO_CD_MANAGER, KUBECTL_CLIENT_SIDE, ownsLastApplied } from '../../../objects/fields/managers.ts'
import { withMetadata } from '../../../objects/helm-metadata.ts'
import { CRDS, isBuiltIn, isKind, NAMESPACES } from '../../../objects/kinds.ts'
import { type LiveObject, lastAppliedOf, type Manifest, type Metadata } from '../../../objects/object.ts'
import { PLAIN_JSON, threeWayPatch } from '../../../objects/strategic-patch.ts'
import { listAt } from '../../../objects/value-at.ts'
import { readPatchSchema } from '../../diff/patch-schemas.ts'
import type {
  Applier,
  DesiredObject,
  DroppedObject,
  DryRun,
  Hook,
  ObjectWrite,
  Unit,
} from '../../model/unit.ts'
import { argoCdHooks } from './hooks.ts'

/** What Argo CD does to an Application's objects. */
export class ArgoApplier implements Applier {
  readonly manager = ARGO_CD_MANAGER
  readonly forcesConflicts = true
  readonly deletesOnApiVersionChange = false
  readonly mayReinstall = false
  /** The Application with its next spec, or with its live one if it is being deleted. */
  readonly application: Application
  readonly settings: ArgoCdSettings
  readonly tracking: Tracking

  constructor(application: Application, settings: ArgoCdSettings, tracking: Tracking) {
    this.application = application
    this.settings = settings
    this.tracking = tracking
  }

  reinstallsAfter(): boolean {
    return false
  }

  /** With `Force=true` a replace always deletes the object first, and a client-side apply does once it is refused. */
  recreates({ id, before, desired, refusal, action }: ObjectWrite): boolean {
    const options = [before, desired?.manifest].flatMap((it) => ownSyncOptions(it?.metadata.annotations))
    if (!before || !desired || !options.includes('Force=true')) return false
    const mode = this.modeOf(desired, before.metadata)
    if (refusal) return mode !== 'server-side' && ['immutable', 'leftover'].includes(refusal.reason)
    const isLeftOut = action === 'none' && syncOptionsOf(this.application).includes('ApplyOutOfSyncOnly=true')
    return mode === 'replace' && !isLeftOut && !isKind(id, CRDS, NAMESPACES)
  }

  hooksOf(unit: Unit): Hook[] {
    return argoCdHooks(unit)
  }

  modeOf({ manifest }: DesiredObject, live?: Metadata): ApplyMode {
    return applyMode(syncOptionsOf(this.application), manifest.metadata.annotations, live?.annotations)
  }

  isServerSide(object: DesiredObject): boolean {
    return this.modeOf(object) === 'server-side'
  }

  /** The render has already added the tracking metadata, so the manifest is sent as it is. */
  asSent({ manifest }: DesiredObject): Manifest {
    return manifest
  }

  /**
   * Argo CD takes over the fields of whoever owns last-applied, and those of client-side kubectl unless its migration
   * is turned off.
   */
  takenOverManagers({ before, desired }: ObjectWrite): string[] {
    if (!desired || !this.isServerSide(desired)) return []
    const migrates = !syncOptionsOf(this.application).includes('ClientSideApplyMigration=false')
    return (before?.metadata.managedFields ?? [])
      .filter(({ operation, subresource }) => operation === 'Update' && !subresource)
      .filter((entry) => ownsLastApplied(entry) || (migrates && entry.manager === KUBECTL_CLIENT_SIDE))
      .map(({ manager }) => manager)
  }

  /**
   * Sends Argo CD's client-side write without last-applied. The rule `last-applied-too-long` checks that annotation's
   * size.
   */
  async dryRunClientSide({
    kube,
    resource,
    change,
    desired,
    apply: { manifest },
  }: DryRun): Promise<LiveObject> {
    const { id, before } = change
    if (!before) return kube.dryRunCreate(resource, manifest)
    if (this.modeOf(desired, before.metadata) === 'replace')
      return kube.dryRunReplace(resource, before.metadata, manifest)
    const schema = isBuiltIn(id.group) ? await readPatchSchema(kube, resource) : PLAIN_JSON
    // As in kubectl, the manifest always gets an `annotations` map, or the patch would remove the annotations of others.
    const patch = threeWayPatch(lastAppliedIn(before), withMetadata(manifest, {}), before, schema)
    if (Object.keys(patch).length === 0) return before
    return kube.dryRunPatch(resource, id, patch, schema === PLAIN_JSON ? 'merge' : 'strategic')
  }

  /** Helm's keep policy counts only when the Application is deleted. */
  keeps({ id, cause, live }: DroppedObject): boolean {
    const { application, settings, tracking } = this
    if (cause === 'uninstalled') return survivesCascade(application, settings, id, live)
    const isItsOwn = isTracked(tracking, id, live) && listAt(live, ['ownerReferences']).length === 0
    return !isItsOwn || removalOptionOf('Prune', application, settings, live) === 'false'
  }
}

function lastAppliedIn({ metadata }: LiveObject): unknown {
  try {
    return JSON.parse(lastAppliedOf(metadata) ?? '{}')
  } catch {
    return {}
  }
}
