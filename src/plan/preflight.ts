import { hasStatus } from '../clients/kube/api-error.ts'
import { readNamespacePhase } from '../clients/kube/namespaces.ts'
import type { RequiredAccess } from '../clients/kube/permissions.ts'
import { type Resource, SECRETS } from '../objects/kinds.ts'
import { idOf, keyOf, type LiveObject, type ObjectId } from '../objects/object.ts'
import type { Session } from '../state/session.ts'
import { ProgramError } from '../util/errors.ts'
import { type Change, isDeleted } from './diff/change.ts'
import { editedKeys, overwrittenKeys } from './diff/data-values.ts'
import { readLivePairs } from './diff/pair.ts'
import type { DesiredState } from './diff/unit.ts'
import type { Step } from './modules/define.ts'
import { permissionFindings, releaseNeeds, stateNeeds, stepNeeds } from './permissions.ts'
import type { DueRemedy } from './remedies/catalogue.ts'
import type { Finding } from './rules/finding.ts'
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

  async obstacles(
    { records }: Pick<Source, 'records'>,
    state: DesiredState,
    paired: Change[],
  ): Promise<Finding[]> {
    const session = this.#session
    const needs = [
      // A read-only plan has read the ledger by now, and runs no step.
      ...(this.#isReadOnly
        ? []
        : [...(await stateNeeds(session)), ...stepNeeds(this.#steps, state.discovery)]),
      ...releaseNeeds(session, records),
      ...(await readSyncAccess(session, state, paired)),
    ]
    return [...(await stateFindings(session)), ...(await this.#missing(needs))]
  }

  /** The obstacles that account for a failure to load or to pair. Without any, the failure stands. */
  async explain(failure: unknown, source: Source): Promise<Finding[]> {
    if (
      !hasStatus(failure, 403) &&
      !(failure instanceof ProgramError && failure.outputMatches(/\bforbidden\b/))
    )
      throw failure
    const { kube, concurrency } = this.#session
    const state = (await source.guess?.()) ?? { discovery: await kube.discover(), units: [] }
    // What cannot be read counts as there, if it is on record.
    const recorded = new Map(
      state.units.flatMap(({ previous }) => previous).map((it) => [keyOf(idOf(it)), it as LiveObject]),
    )
    const read = (resource: Resource, id: ObjectId): Promise<LiveObject | undefined> =>
      kube
        .get(resource, id)
        .catch((error: unknown) => (hasStatus(error, 403) ? recorded.get(keyOf(id)) : Promise.reject(error)))
    const obstacles = await this.obstacles(source, state, await readLivePairs(state, read, concurrency))
    if (obstacles.length === 0) throw failure
    return obstacles
  }

  /** For what shipstep does beside Helm: the remedies, and the copies of values that the changes are known to lose. */
  ofOwnWork(remedies: DueRemedy[], changes: Change[]): Promise<Finding[]> {
    const isCopied = (change: Change): boolean =>
      isDeleted(change)
        ? editedKeys(change).length + (change.stakes?.uniqueKeys.length ?? 0) > 0
        : overwrittenKeys(change).length > 0
    return this.#missing([
      ...remedies.flatMap(({ remedy, subject }) => remedy.needs(subject, this.#session)),
      ...changes
        .filter(isCopied)
        .map(({ id }) => ({ verbs: ['create'], resource: SECRETS, namespace: id.namespace })),
    ])
  }

  #missing(needs: RequiredAccess[]): Promise<Finding[]> {
    const reading = needs.map((need) => ({
      ...need,
      verbs: need.verbs.filter((it) => it === 'get' || it === 'list'),
    }))
    return permissionFindings(this.#session, this.#isReadOnly ? reading : needs)
  }
}

async function stateFindings({ kube, stateNamespace }: Session): Promise<Finding[]> {
  if ((await readNamespacePhase(kube, stateNamespace)) !== 'terminating') return []
  return [
    {
      rule: 'state-namespace',
      severity: 'error',
      object: { group: '', kind: 'Namespace', namespace: '', name: stateNamespace },
      message: 'The state namespace is being terminated, and the ledger and the backups go with it',
      fix: 'Wait until it is gone, and pass --from on the next `up`. Or use another --state-namespace.',
    },
  ]
}
