import type { Helm } from '../../clients/helm/binary.ts'
import type { Revision } from '../../clients/helm/records.ts'
import type { Project } from '../../clients/helmfile/project.ts'
import type { NamespacedName } from '../../objects/object.ts'
import type { HelmfileInventory } from '../../state/ledger/inventories.ts'
import type { RollbackPoint } from '../../state/ledger/rollback-point.ts'
import type { Session } from '../../state/session.ts'
import type { Change } from '../diff/change.ts'
import type { DesiredState, Unit } from '../diff/unit.ts'
import type { DueRemedy } from '../remedies/catalogue.ts'
import type { ChangeSet } from '../rules/change-set.ts'
import type { Finding } from '../rules/finding.ts'
import type { LeftBehind, Release } from './helm/release.ts'
import type { LiveStatefulSet } from './helm/rollback/stuck-pods.ts'

/** Where a plan's manifests come from. */
export interface Source {
  /** The releases whose records it reads, and Helm writes. */
  records: NamespacedName[]
  /** For an `early` plan it may leave its units unrendered. Asked again, it reuses what has not changed. */
  load(depth: 'early' | 'whole'): Promise<Loaded>
  /** Its units as far as they can be known by a user who may not read all that `load` needs. */
  guess?(): Promise<DesiredState>
}

export interface Loaded extends DesiredState {
  /** Undefined if shipstep only judges the units, and something else applies them. */
  deployer?: Deployer
  /** Its Applications are followed even if they do not change. Otherwise only those of a deployer are, and only if they do. */
  hasApplications?: boolean
  /** What rules out any closer look. */
  obstacles?: Finding[]
  findings?: Finding[]
  leftBehind?: LeftBehind[]
  renderAgain?: RenderAgain
  /** The releases that have not changed. */
  unchanged?(paired: Change[]): Release[]
  /** Those of these releases that can be left out, without their hooks being run all the same. */
  excludable?(releases: Release[]): Promise<Release[]>
  /** Fits the manifests to the live objects, before their dry runs. */
  adaptTo?(paired: Change[]): void
  /** Adds what shipstep itself does for this source. */
  foresee?(changeSet: ChangeSet): { changes: Change[]; remedies: DueRemedy[] }
}

/** A second render shows what is random in some units. A later one also shows what comes from the time or the revision. */
export type RenderAgain = (units: Unit[], options: { isLater: boolean }) => Promise<Map<Unit, Unit>>

/** What calls Helm for the units: helmfile, or shipstep itself, to go back to these revisions. */
export type Deployer = { helm: Helm } & (
  | { kind: 'helmfile'; project: Project; inventory: HelmfileInventory; gone: string[] }
  | {
      kind: 'rollback'
      point: RollbackPoint
      revisions: Map<string, Revision>
      sets: LiveStatefulSet[]
      /** The manual edits that it leaves as they are, in words. */
      keptEdits: string[]
    }
)

/** For a run that has only steps. */
export function noSource({ kube }: Session): Source {
  return { records: [], load: async () => ({ discovery: await kube.discover(), units: [] }) }
}
