import { APPLICATIONS } from '../clients/argocd/application.ts'
import { recordStorage } from '../clients/helm/records.ts'
import { hasStatus } from '../clients/kube/api-error.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { readNamespacePhase } from '../clients/kube/namespaces.ts'
import { type RequiredAccess, readMissingPermissions } from '../clients/kube/permissions.ts'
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
    const needs = [
      // A read-only plan needs no permissions for the state or the steps: it has read the ledger already, and runs no
      // step.
      ...(this.#isReadOnly
        ? []
        : [...(await readStateAccess(session)), ...stepAccess(this.#steps, state.discovery)]),
      ...releaseRecordAccess(session, records),
      ...(await readSyncAccess(session, state, paired)),
    ]
    return [...(await checkStateNamespace(session)), ...(await this.#checkAccess(needs))]
  }

  /** Turns a 403 during loading into a list of all missing permissions. Any other failure is thrown again. */
  async explainForbidden(failure: unknown, source: Source): Promise<Finding[]> {
    if (
      !hasStatus(failure, 403) &&
      !(failure instanceof ProgramError && failure.outputMatches(/\bforbidden\b/))
    )
      throw failure
    const { kube, concurrency } = this.#session
    const state = (await source.guess?.()) ?? { discovery: await kube.discover(), units: [] }
    // An object that may not be read is assumed to exist if its release has it on record.
    const recorded = new Map(
      state.units.flatMap(({ previous }) => previous).map((it) => [keyOf(idOf(it)), it as LiveObject]),
    )
    const read = (resource: Resource, id: ObjectId): Promise<LiveObject | undefined> =>
      kube
        .get(resource, id)
        .catch((error: unknown) => (hasStatus(error, 403) ? recorded.get(keyOf(id)) : Promise.reject(error)))
    const obstacles = await this.check(source, state, await readLivePairs(state, read, concurrency))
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

  #checkAccess(needs: RequiredAccess[]): Promise<Finding[]> {
    const reading = needs.map((need) => ({
      ...need,
      verbs: need.verbs.filter((it) => it === 'get' || it === 'list'),
    }))
    return checkPermissions(this.#session, this.#isReadOnly ? reading : needs)
  }
}

async function checkStateNamespace({ kube, stateNamespace }: Session): Promise<Finding[]> {
  if ((await readNamespacePhase(kube, stateNamespace)) !== 'terminating') return []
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
async function readStateAccess({ kube, stateNamespace: namespace }: Session): Promise<RequiredAccess[]> {
  return [
    ...((await readNamespacePhase(kube, namespace)) === 'missing'
      ? [{ verbs: ['create'], resource: NAMESPACES }]
      : []),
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
  { kube, argocd, concurrency }: Session,
  needs: RequiredAccess[],
): Promise<Finding[]> {
  const isArgos = ({ resource }: RequiredAccess): boolean => resource === APPLICATIONS
  const hasArgo = needs.some(isArgos) && (await argocd.kube.discover()).find(APPLICATIONS) !== undefined
  const argoNeeds = (hasArgo ? needs.filter(isArgos) : []).flatMap((need) =>
    argocd.namespaces.length > 0 ? argocd.namespaces.map((namespace) => ({ ...need, namespace })) : [need],
  )
  const missing = [
    ...(await readMissingPermissions(
      kube,
      needs.filter((need) => !isArgos(need)),
      concurrency,
    )),
    ...(await readMissingPermissions(argocd.kube, argoNeeds, concurrency)),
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
