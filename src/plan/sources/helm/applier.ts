import { HELM_MANAGER, isPolicyHeldBy, isUpdateBy, REMEDY_MANAGER } from '../../../objects/fields/managers.ts'
import {
  helmOwner,
  helmOwnerMetadata,
  isKeptByUninstall,
  isKeptByUpgrade,
  withMetadata,
} from '../../../objects/helm-metadata.ts'
import { isBuiltIn } from '../../../objects/kinds.ts'
import { twoWayPatch } from '../../../objects/merge.ts'
import { type LiveObject, type Manifest, type Metadata, namespacedName } from '../../../objects/object.ts'
import { threeWayPatch } from '../../../objects/strategic-patch.ts'
import { readPatchSchema } from '../../diff/patch-schemas.ts'
import type {
  Applier,
  DesiredObject,
  DroppedObject,
  DryRun,
  Hook,
  ObjectWrite,
  Refusal,
  Unit,
} from '../../model/unit.ts'
import { helmHooks } from './hooks.ts'
import type { ReleaseSettings } from './settings.ts'

/** What Helm does to a release's objects. */
export class HelmApplier implements Applier {
  readonly manager = HELM_MANAGER
  readonly forcesConflicts: boolean
  readonly deletesOnApiVersionChange: boolean
  readonly mayReinstall: boolean
  readonly settings: ReleaseSettings

  constructor(settings: ReleaseSettings) {
    this.settings = settings
    this.forcesConflicts = settings.forcesConflicts
    this.deletesOnApiVersionChange = settings.deletesOnApiVersionChange
    this.mayReinstall = settings.reinstallsIfForbidden
  }

  /** helmfile's `reinstallIfForbidden` looks for exactly these words in Helm's error. */
  reinstallsAfter({ message }: Refusal): boolean {
    return this.mayReinstall && message.includes('Forbidden: updates')
  }

  hooksOf(unit: Unit): Hook[] {
    return this.settings.runsHooks ? helmHooks(unit) : []
  }

  /** `crds/` are always applied server-side, since shipstep applies them itself, as the manager `helm`. */
  isServerSide({ origin }: DesiredObject): boolean {
    return origin === 'crds' || this.settings.serverSide
  }

  asSent({ manifest, origin, unit }: DesiredObject): Manifest {
    return origin === 'crds' ? manifest : withMetadata(manifest, helmOwnerMetadata(unit))
  }

  takenOverManagers({ desired, before }: ObjectWrite): string[] {
    const hasUpdates =
      before?.metadata.managedFields?.some((entry) => isUpdateBy(entry, HELM_MANAGER)) ?? false
    return desired?.origin === 'template' && this.settings.takesOverOwnUpdates && hasUpdates
      ? [HELM_MANAGER]
      : []
  }

  /** Sends the write that Helm 3 would, as a dry run. */
  async dryRunClientSide({
    kube,
    resource,
    change,
    desired,
    apply: { manifest },
  }: DryRun): Promise<LiveObject> {
    const { id, before, previous } = change
    if (!before) return kube.dryRunCreate(resource, manifest)
    if (this.settings.replaces) return kube.dryRunReplace(resource, before.metadata, manifest)
    // For an object that it adopts, Helm takes the new manifest for the old one too.
    const old = previous ?? manifest
    if (!isBuiltIn(id.group)) {
      const takesOwnership = !previous && desired.unit.action === 'install' && this.settings.takesOwnership
      return kube.dryRunPatch(resource, id, twoWayPatch(takesOwnership ? {} : old, manifest), 'merge')
    }
    const patch = threeWayPatch(old, manifest, before, await readPatchSchema(kube, resource))
    return Object.keys(patch).length > 0 ? kube.dryRunPatch(resource, id, patch, 'strategic') : before
  }

  /** An upgrade heeds the keep policy of the live object, and an uninstall that of its record. */
  keeps({ unit, cause, live, recorded, adopter }: DroppedObject): boolean {
    if (cause === 'reinstalled') return isKeptByUninstall(recorded)
    if (cause === 'uninstalled') return isKeptByUninstall(recorded) || hasMovedOn(live, unit)
    if (!adopter) return isKeptByUpgrade(live)
    // The other release's apply may add the keep policy, or prune the one that Helm had set.
    const isPruned = adopter.unit.applier.isServerSide(adopter) && isPolicyHeldBy(live, HELM_MANAGER)
    return isKeptByUpgrade(adopter.manifest.metadata) || (!isPruned && isKeptByUpgrade(live))
  }
}

/** Whether the remedy `adopt` has given the object to another release in an earlier run. */
function hasMovedOn(live: Metadata, unit: Unit): boolean {
  return (
    isPolicyHeldBy(live, REMEDY_MANAGER) && namespacedName(helmOwner(live) ?? unit) !== namespacedName(unit)
  )
}
