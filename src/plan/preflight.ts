import { APPLICATIONS } from '../clients/argocd/application.ts'
import { recordStorage } from '../clients/helm/records.ts'
import { hasStatus } from '../clients/kube/api-error.ts'
import { BatchReader } from '../clients/kube/batch-reader.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { type NamespacePhase, readNamespacePhase } from '../clients/kube/namespaces.ts'
import {
  type RequiredAccess,
  readIsAdministrator,
  readMissingPermissions,
} from '../clients/kube/permissions.ts'
import { qualifiedName } from '../clients/kube/resource.ts'
import { CONFIG_MAPS, LEASES, NAMESPACES, type Resource, SECRETS } from '../objects/kinds.ts'
import {
  idOf,
  keyOf,
  type LiveObject,
  type NamespacedName,
  type ObjectId,
  objectId,
} from '../objects/object.ts'
import { LEDGER_NAME } from '../state/ledger/store.ts'
import { LEASE_NAME } from '../state/lock/lease.ts'
import type { Session } from '../state/session.ts'
import { ProgramError } from '../util/errors.ts'
import { lazy } from '../util/lazy.ts'
import { editedKeys, overwrittenKeys } from './diff/data-values.ts'
import { readLivePairs } from './diff/pair.ts'
import { type Change, isDeleted } from './model/change.ts'
import type { Finding } from './model/finding.ts'
import type { DesiredState } from './model/unit.ts'
import type { Step } from './modules/define.ts'
import type { DueRemedy } from './remedies/catalogue.ts'
import { readSyncAccess } from './sources/helm/permissions.ts'
import type { Source } from './sources/source.ts'

/** Finds what would stop a run half-way, whatever its changes. It names all the missing permissions at once. */
export class Preflight {
  readonly #session: Session
  readonly #steps: Step[]
  readonly #isReadOnly: boolean
  /** What does not depend on the source, and is read once for all the plans of a run. */
  readonly readCluster = lazy(async () => {
    const { kube, stateNamespace } = this.#session
    const [namespacePhase, isAdministrator] = await Promise.all([
      readNamespacePhase(kube, stateNamespace),
      readIsAdministrator(kube),
    ])
    return { namespacePhase, isAdministrator }
  })

  constructor(session: Session, steps: Step[], { readOnly = false } = {}) {
    this.#isReadOnly = readOnly
    this.#session = session
    this.#steps = steps
  }

  async check(
    { records }: Pick<Source, 'records'>,
    state: DesiredState,
    paired: Change[],
  ): Promise<Finding[]> {
    const session = this.#session
    const { namespacePhase } = await this.readCluster()
    const needs = [
      // A read-only plan needs no permissions for the state or the steps: it has read the ledger already, and runs no
      // step.
      ...(this.#isReadOnly
        ? []
        : [...stateAccess(session, namespacePhase), ...stepAccess(this.#steps, state.discovery)]),
      ...releaseRecordAccess(session, records),
      ...(await readSyncAccess(session, state, paired)),
    ]
    return [...checkStateNamespace(session, namespacePhase), ...(await this.#checkAccess(needs))]
  }

  /** Turns a 403 during loading into a list of all missing permissions. Any other failure is thrown again. */
  async explainForbidden(failure: unknown, source: Source): Promise<Finding[]> {
    if (
      !hasStatus(failure, 403) &&
      !(failure instanceof ProgramError && failure.outputMatches(/\bforbidden\b/))
    )
      throw failure
    const { kube } = this.#session
    const state = (await source.guess?.()) ?? { discovery: await kube.discover(), units: [] }
    // An object that may not be read is assumed to exist if its release has it on record.
    const recorded = new Map(
      state.units.flatMap(({ previous }) => previous).map((it) => [keyOf(idOf(it)), it as LiveObject]),
    )
    const reader = new BatchReader(this.#session)
    const read = (resource: Resource, id: ObjectId): Promise<LiveObject | undefined> =>
      reader
        .get(resource, id)
        .catch((error: unknown) => (hasStatus(error, 403) ? recorded.get(keyOf(id)) : Promise.reject(error)))
    const obstacles = await this.check(source, state, await readLivePairs(state, read))
    if (obstacles.length === 0) throw failure
    return obstacles
  }

  /**
   * Checks the permissions for what shipstep writes itself: the remedies, and the copies of values that the changes
   * lose.
   */
  checkOwnWrites(remedies: DueRemedy[], changes: Change[]): Promise<Finding[]> {
    const isCopied = (change: Change): boolean =>
      isDeleted(change)
        ? editedKeys(change).length + (change.impact?.uniqueKeys.length ?? 0) > 0
        : overwrittenKeys(change).length > 0
    return this.#checkAccess([
      ...remedies.flatMap(({ remedy, subject }) => remedy.requiredAccess(subject, this.#session)),
      ...changes
        .filter(isCopied)
        .map(({ id }) => ({ verbs: ['create'], resource: SECRETS, namespace: id.namespace })),
    ])
  }

  async #checkAccess(all: RequiredAccess[]): Promise<Finding[]> {
    // Applications may be in another cluster.
    const needs = (await this.readCluster()).isAdministrator ? all.filter(isArgos) : all
    const reading = needs.map((need) => ({
      ...need,
      verbs: need.verbs.filter((it) => it === 'get' || it === 'list'),
    }))
    return checkPermissions(this.#session, this.#isReadOnly ? reading : needs)
  }
}

function isArgos({ resource }: RequiredAccess): boolean {
  return resource === APPLICATIONS
}

function checkStateNamespace({ stateNamespace }: Session, phase: NamespacePhase): Finding[] {
  if (phase !== 'terminating') return []
  return [
    {
      rule: 'state-namespace',
      severity: 'error',
      object: objectId(NAMESPACES, '', stateNamespace),
      message: 'The state namespace is being terminated, and the ledger and the backups go with it',
      fix: 'Wait until it is gone, and pass --from on the next `up`. Or use another --state-namespace.',
    },
  ]
}

/** Lists the permissions needed for the lock, the ledger and the backups. */
function stateAccess({ stateNamespace: namespace }: Session, phase: NamespacePhase): RequiredAccess[] {
  return [
    ...(phase === 'missing' ? [{ verbs: ['create'], resource: NAMESPACES }] : []),
    { verbs: ['create'], resource: LEASES, namespace },
    { verbs: ['get', 'patch'], resource: LEASES, namespace, name: LEASE_NAME },
    { verbs: ['create'], resource: CONFIG_MAPS, namespace },
    { verbs: ['get', 'patch'], resource: CONFIG_MAPS, namespace, name: LEDGER_NAME },
    { verbs: ['create', 'list', 'delete'], resource: SECRETS, namespace },
  ]
}

function stepAccess(steps: Step[], discovery: Discovery): RequiredAccess[] {
  const declared = steps.flatMap(({ permissions = [] }) => permissions)
  return [
    ...(steps.some(({ application }) => application)
      ? [{ verbs: ['list', 'get', 'patch'], resource: APPLICATIONS }]
      : []),
    ...declared.flatMap(({ verbs, kinds, namespace }) =>
      kinds.flatMap((kind) => {
        // Applications are not looked up here, since they may be in another cluster.
        const resource = kind === qualifiedName(APPLICATIONS) ? APPLICATIONS : discovery.lookUp(kind)
        return resource ? [{ verbs, resource, namespace }] : []
      }),
    ),
  ]
}

/** Lists the permissions needed for Helm's release records. */
function releaseRecordAccess({ env }: Session, releases: NamespacedName[]): RequiredAccess[] {
  const verbs = ['list', 'get', 'create', 'update']
  return releases.map(({ namespace }) => ({ verbs, resource: recordStorage(env), namespace }))
}

export async function checkPermissions(
  { kube, argocd, readConcurrency }: Session,
  needs: RequiredAccess[],
): Promise<Finding[]> {
  const hasArgo = needs.some(isArgos) && (await argocd.kube.discover()).find(APPLICATIONS) !== undefined
  const argoNeeds = (hasArgo ? needs.filter(isArgos) : []).flatMap((need) =>
    argocd.namespaces.length > 0 ? argocd.namespaces.map((namespace) => ({ ...need, namespace })) : [need],
  )
  const missing = [
    ...(await readMissingPermissions(
      kube,
      needs.filter((need) => !isArgos(need)),
      readConcurrency,
    )),
    ...(await readMissingPermissions(argocd.kube, argoNeeds, readConcurrency)),
  ]
  if (missing.length === 0) return []
  return [
    {
      rule: 'missing-permission',
      severity: 'error',
      message: ['This user may not:', ...missing.map((permission) => `- ${permission}`)].join('\n'),
      fix: 'Ask for these permissions, or use another --context.',
    },
  ]
}
