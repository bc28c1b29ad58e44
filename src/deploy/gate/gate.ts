import pLimit from 'p-limit'
import type { Denial, RiskyRequest } from '../../clients/helm/wrapper/protocol.ts'
import { hasStatus } from '../../clients/kube/api-error.ts'
import { qualifiedName } from '../../clients/kube/resource.ts'
import { describeObject, keyOf, namespacedName, type ObjectId } from '../../objects/object.ts'
import { isDataKind } from '../../objects/storage.ts'
import { type Change, isDeleted } from '../../plan/diff/change.ts'
import type { Plan } from '../../plan/plan.ts'
import { isAimedAt } from '../../plan/remedies/remedy.ts'
import { unjudgedDeletion, unreadableFinding } from '../../plan/rules/changes/deletes-data.ts'
import { type Finding, isBlocker } from '../../plan/rules/finding.ts'
import { withWaivers } from '../../plan/rules/waivers.ts'
import type { Release } from '../../plan/sources/helm/release.ts'
import { withSpared } from '../../state/ledger/format.ts'
import { errorMessage, messageWithHint, ShipstepError } from '../../util/errors.ts'
import { withSignal } from '../../util/signal-scope.ts'
import { listOf } from '../../util/text.ts'
import type { RunContext } from '../run.ts'
import { ValueCopier } from './copy-values.ts'
import { decide } from './decision.ts'
import { type Call, Inquiry, type RequestedObject, type Weighing } from './inquiry.ts'
import type { Occasion } from './occasion.ts'

/** Judges each request of Helm's that could lose data, by what is in the cluster when it arrives. */
export class Gate {
  /** The deletions and scale-downs that it has let through. */
  readonly passed: Change[] = []
  readonly #run: RunContext
  readonly #plan: Plan
  readonly #stopped: { release: Release; what: string }[] = []
  // Two owners of one claim must not each pass on the grounds that the other remains.
  readonly #inTurn = pLimit(1)

  constructor(run: RunContext, plan: Plan) {
    this.#run = run
    this.#plan = plan
  }

  /** Gives the judge of this call's requests. It never fails, and goes on after an interrupt, when an atomic release rolls back. */
  admit(call: Call): (request: RiskyRequest) => Promise<Denial | null> {
    const { session, store, cleanUpSignal } = this.#run
    const inquiry = new Inquiry(session, this.#plan, call)
    const copier = new ValueCopier(session, store, call.release)
    return (request) => {
      const judge = (): Promise<Denial | null> =>
        withSignal(cleanUpSignal, () => this.#judge(inquiry, copier, request))
      return (request.method === 'DELETE' ? this.#inTurn(judge) : judge()).catch((error: unknown) => {
        const message = `${request.method} ${request.path} was refused: ${messageWithHint(error)}`
        this.#stopped.push({ release: call.release, what: message })
        return { status: 403, message }
      })
    }
  }

  hasStopped(release: Release): boolean {
    return this.#stopped.some((it) => it.release === release)
  }

  /** Helm's exit code says nothing here, as it takes a spared object for deleted. */
  assertNothingStopped(butIn?: Release): void {
    const first = this.#stopped.find(({ release }) => release !== butIn)
    if (!first) return
    const stopped = listOf([...new Set(this.#stopped.map(({ what }) => what))], 3)
    throw new ShipstepError(
      `shipstep stopped Helm from deleting data in release ${namespacedName(first.release)}: ${stopped}`,
      '`shipstep plan` shows what is left to decide.',
    )
  }

  async #judge(inquiry: Inquiry, copier: ValueCopier, request: RiskyRequest): Promise<Denial | null> {
    this.#run.session.kube.assertMayWrite()
    const subject = await inquiry.subjectOf(request)
    const gone = new Set(this.passed.filter(isDeleted).map(({ before }) => before?.metadata.uid))
    const [weighing] = await Promise.allSettled([
      inquiry.weigh(request, subject, this.#planned(subject.id), gone),
    ])
    if (weighing.status === 'rejected') return this.#ruleBlind(inquiry, request, subject, weighing.reason)
    if (!weighing.value) return null
    return this.#rule(inquiry.call.release, copier, weighing.value)
  }

  async #rule(release: Release, copier: ValueCopier, lookUpApplier: Weighing): Promise<Denial | null> {
    const { session, report } = this.#run
    const { declared, reviewedDeletions } = this.#plan.mandate
    const { change, occasion } = lookUpApplier
    const { id, before, casualties = [] } = change
    const findings = this.#withWaivers(lookUpApplier.findings)
    const planned = this.#planned(id)
    const hasKeepRemedy = declared.some((it) => it.do === 'keep' && isAimedAt(it, id, this.#plan.discovery))
    const decision = decide({ change, findings, planned, hasKeepRemedy, reviewedDeletions })
    if (decision.do === 'spare') {
      report.addFindings(decision.findings)
      return this.#spare(release, { ...id, uid: before?.metadata.uid }, occasion)
    }
    if (decision.do === 'keep') {
      session.log.info(`Kept ${describeObject(id)}, which Helm went to delete`)
      return { status: 404, message: `${describeObject(id)} is kept`, hides: occasion?.isAwaited }
    }
    report.copies.push(...(await copier.copy(change, planned[0]?.before)))
    // What the plan has foreseen, it has already reported.
    const wasForeseen = ({ rule, severity }: Finding): boolean =>
      occasion
        ? severity !== 'error' && planned.some(isDeleted)
        : this.#plan.findings.some((it) => it.rule === rule && it.object && keyOf(it.object) === keyOf(id))
    report.addFindings(findings.filter((it) => !it.object || !wasForeseen(it)))
    if (occasion || casualties.length > 0) this.passed.push(change)
    return null
  }

  /** A missing permission must not stop every sync. Any other fault may hide anything. */
  async #ruleBlind(
    inquiry: Inquiry,
    request: RiskyRequest,
    { id, resource }: RequestedObject,
    error: unknown,
  ): Promise<Denial | null> {
    const mayPass = hasStatus(error, 403) && !isDataKind(id)
    const findings = this.#withWaivers([
      mayPass ? unreadableFinding(qualifiedName(resource)) : unjudgedDeletion(id, errorMessage(error)),
    ])
    this.#run.report.addFindings(findings)
    if (!findings.some(isBlocker)) return null
    const occasion = request.method === 'DELETE' ? (await inquiry.progressOn(id)).occasion : undefined
    return this.#spare(inquiry.call.release, id, occasion)
  }

  /**
   * A 404 leaves Helm's records usable, where a 403 would leave an uninstall stuck. A hook or an update has to fail,
   * or Helm would go on as if it had taken place.
   */
  async #spare(
    release: Release,
    object: ObjectId & { uid?: string },
    occasion: Occasion | undefined,
  ): Promise<Denial> {
    const { session, store, report } = this.#run
    const spared = { ...object, release: { namespace: release.namespace, name: release.name } }
    report.addSpared(spared)
    this.#stopped.push({ release, what: describeObject(object) })
    // Before Helm hears of it, and forgets the object.
    if (occasion) await store.update(session.kube, (ledger) => withSpared(ledger, spared))
    const message = `shipstep has spared ${describeObject(object)}, as this would delete data`
    return { status: occasion && occasion.cause !== 'hook' ? 404 : 403, message, hides: occasion?.isAwaited }
  }

  #planned(id: ObjectId): Change[] {
    return this.#plan.changes.filter((it) => it.id.name === id.name && keyOf(it.id) === keyOf(id))
  }

  #withWaivers(findings: Finding[]): Finding[] {
    return withWaivers(findings, this.#plan.mandate.accepted, this.#plan.discovery)
  }
}
