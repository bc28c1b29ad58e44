import type { Helm } from '../../clients/helm/binary.ts'
import type { Revision } from '../../clients/helm/records.ts'
import type { Project } from '../../clients/helmfile/project.ts'
import type { NamespacedName, ObjectId } from '../../objects/object.ts'
import type { Deploy } from '../../state/ledger/deploy.ts'
import type { HelmfileInventory } from '../../state/ledger/inventories.ts'
import type { Session } from '../../state/session.ts'
import type { RemovedReleases } from '../diff/change-set.ts'
import type { Change } from '../model/change.ts'
import type { Finding } from '../model/finding.ts'
import type { DesiredState, Unit } from '../model/unit.ts'
import type { Release } from './helm/release.ts'
import type { LiveStatefulSet } from './helm/rollback/stuck-pods.ts'

/** Where a plan's manifests come from. */
export interface Source {
  /** The releases whose records the source reads, and Helm writes. */
  records: NamespacedName[]
  /** Loads the units, which for an `early` plan may stay unrendered. A second call reuses what has not changed. */
  load(depth: 'early' | 'full'): Promise<LoadedSource>
  /** Loads as much of the units as a user can know who may not read all that `load` needs. */
  guess?(): Promise<DesiredState>
}

export interface LoadedSource extends DesiredState {
  /** What deploys the units. It is undefined if shipstep only judges them. */
  deployer?: Deployer
  /** Follows the source's Applications even if they are unchanged. Otherwise only a deployer's changed ones are. */
  hasApplications?: boolean
  /** Blockers because of which the units were not even rendered. */
  obstacles?: Finding[]
  findings?: Finding[]
  /** Reads once. That may take another run of helmfile, which a plan lets overlap with its dry runs. */
  readRemoved?: () => Promise<RemovedReleases>
  renderAgain?: RenderAgain
  /** How to skip unchanged releases, for a source that can. */
  skipping?: {
    /** Digests the CRDs of those releases that have any. One that `isAsStored` was free of drift in an earlier run. */
    digestCrds(releases: Release[]): Promise<Map<Release, { digest: string; isAsStored: boolean }>>
    /** Returns the releases that have not changed. A CRD that is not among the pairs is as its release has it. */
    unchanged(paired: Change[]): Release[]
    /** Returns those of these releases that helmfile can leave out without running their hooks. */
    readExcludable(releases: Release[]): Promise<Release[]>
  }
  /** Adjusts the manifests to the live objects, before their dry runs. */
  adaptTo?(paired: Change[]): void
  /** Adds what shipstep itself does to the predicted changes. `kept` are the objects that need the remedy `keep`. */
  amend?(changes: Change[]): { changes: Change[]; kept: ObjectId[] }
}

/** A second render shows what is random in some units. A later one also shows what comes from the time or the revision. */
export type RenderAgain = (units: Unit[], options: { isLater: boolean }) => Promise<Map<Unit, Unit>>

/** What calls Helm for the units: helmfile, or shipstep itself, for a step's uninstall or to go back to these revisions. */
export type Deployer = { helm: Helm } & (
  | { kind: 'helmfile'; project: Project; inventory: HelmfileInventory }
  | { kind: 'uninstall' }
  | {
      kind: 'rollback'
      deploy: Deploy
      revisions: Map<string, Revision>
      sets: LiveStatefulSet[]
      /** The manual edits that it leaves as they are, in words. */
      keptEdits: string[]
      /** Those that go with an object that it has to make anew. */
      lostEdits: string[]
      /** The objects that are gone from releases which it leaves alone, and whose helmfile hooks may have deleted them. */
      missing: { release: string; id: ObjectId }[]
    }
)

/** For a run that has only steps. */
export function noSource({ kube }: Session): Source {
  return { records: [], load: async () => ({ discovery: await kube.discover(), units: [] }) }
}
