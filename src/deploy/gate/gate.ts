import pLimit from 'p-limit'
import type { Denial, RiskyRequest } from '../../clients/helm/wrapper/protocol.ts'
import { hasStatus } from '../../clients/kube/api-error.ts'
import { qualifiedName } from '../../clients/kube/resource.ts'
import { describeObject, keyOf, namespacedName, type ObjectId } from '../../objects/object.ts'
import { isDataKind } from '../../objects/storage.ts'
import { type Change, isDeleted } from '../../plan/model/change.ts'
import { type Finding, isBlocker } from '../../plan/model/finding.ts'
import type { Plan } from '../../plan/plan.ts'
import { isAimedAt } from '../../plan/remedies/remedy.ts'
import { unjudgedDeletion, unreadableFinding } from '../../plan/rules/changes/deletes-data.ts'
import { withWaivers } from '../../plan/rules/waivers.ts'
import { ValueCopier } from '../../plan/sources/helm/copy-values.ts'
import type { Release } from '../../plan/sources/helm/release.ts'
import { errorMessage, messageWithHint, ShipstepError } from '../../util/errors.ts'
import { withSignal } from '../../util/signal-scope.ts'
import { listOf } from '../../util/text.ts'
import type { RunContext } from '../context.ts'
import { decide } from './decision.ts'
import type { DeleteReason } from './delete-reason.ts'
import { type Evaluation, type GatedCall, RequestEvaluator, type RequestedObject } from './evaluator.ts'

/** Judges each request of Helm's that could lose data, by what is in the cluster when it arrives. */
export class Gate {
  /** The deletions and scale-downs that the gate has let through. */
  readonly passed: Change[] = []
  readonly #run: RunContext
  readonly #plan: Plan
  readonly #stopped: { release: Release; what: string }[] = []
  // Deletions are judged one at a time, so that two owners of one claim do not each pass because the other remains.
  readonly #inTurn = pLimit(1)

  constructor(run: RunContext, plan: Plan) {
    this.#run = run
    this.#plan = plan
  }

  /**
   * Returns the function that judges one Helm call's requests. That never throws, and keeps working after an
   * interrupt, when an atomic release rolls back.
   */
  admit(call: GatedCall): (request: RiskyRequest) => Promise<Denial | null> {
    const { session, journal, cleanUpSignal } = this.#run
    const evaluator = new RequestEvaluator(session, this.#plan, call)
    const copier = new ValueCopier(session, journal, call.release)
    return (request) => {
      const judge = (): Promise<Denial | null> =>
        withSignal(cleanUpSignal, () => this.#judge(evaluator, copier, request))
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

  /**
   * Throws if the gate has stopped a request. Helm's exit code does not show that, since it takes a spared object for
   * deleted.
   */
  assertNothingStopped(): void {
    const [first] = this.#stopped
    if (!first) return
    const stopped = listOf([...new Set(this.#stopped.map(({ what }) => what))], 3)
    throw new ShipstepError(
      `shipstep stopped Helm from deleting data in release ${namespacedName(first.release)}: ${stopped}`,
      '`shipstep plan` shows what is left to decide.',
    )
  }

  async #judge(
    evaluator: RequestEvaluator,
    copier: ValueCopier,
    request: RiskyRequest,
  ): Promise<Denial | null> {
    await this.#run.session.kube.untilMayWrite()
    const subject = await evaluator.readRequestedObject(request)
    const gone = new Set(this.passed.filter(isDeleted).map(({ before }) => before?.metadata.uid))
    const [evaluating] = await Promise.allSettled([
      evaluator.evaluate(request, subject, this.#planned(subject.id), gone),
    ])
    if (evaluating.status === 'rejected')
      return this.#decideUnevaluated(evaluator, request, subject, evaluating.reason)
    if (!evaluating.value) return null
    return this.#decide(evaluator.call.release, copier, evaluating.value)
  }

  async #decide(release: Release, copier: ValueCopier, evaluation: Evaluation): Promise<Denial | null> {
    const { session } = this.#run
    const { declared, reviewedDeletions } = this.#plan.approvals
    const { change, reason } = evaluation
    const { id, before, cascade = [] } = change
    const findings = this.#withWaivers(evaluation.findings)
    const planned = this.#planned(id)
    const hasKeepRemedy = declared.some((it) => it.do === 'keep' && isAimedAt(it, id, this.#plan.discovery))
    const decision = decide({ change, findings, planned, hasKeepRemedy, reviewedDeletions })
    if (decision.do === 'spare') {
      this.#report(decision.findings)
      return this.#spare(release, { ...id, uid: before?.metadata.uid }, reason)
    }
    if (decision.do === 'keep') {
      session.log.info(`Kept ${describeObject(id)}, which Helm went to delete`)
      return { status: 404, message: `${describeObject(id)} is kept`, hides: reason?.isAwaited }
    }
    await copier.copy(change, planned[0]?.before)
    // Leave out the findings that the plan has already reported.
    const wasForeseen = ({ rule, severity }: Finding): boolean =>
      reason
        ? severity !== 'error' && planned.some(isDeleted)
        : this.#plan.findings.some((it) => it.rule === rule && it.object && keyOf(it.object) === keyOf(id))
    this.#report(findings.filter((it) => !it.object || !wasForeseen(it)))
    if (reason || cascade.length > 0) this.passed.push(change)
    return null
  }

  /**
   * Decides on a request that could not be evaluated. A 403 passes with a warning unless the kind holds data, since a
   * missing permission must not stop every sync. Any other error blocks.
   */
  async #decideUnevaluated(
    evaluator: RequestEvaluator,
    request: RiskyRequest,
    { id, resource }: RequestedObject,
    error: unknown,
  ): Promise<Denial | null> {
    const mayPass = hasStatus(error, 403) && !isDataKind(id)
    const findings = this.#withWaivers([
      mayPass ? unreadableFinding(qualifiedName(resource)) : unjudgedDeletion(id, errorMessage(error)),
    ])
    this.#report(findings)
    if (!findings.some(isBlocker)) return null
    const reason = request.method === 'DELETE' ? (await evaluator.readDeleteReason(id)).reason : undefined
    return this.#spare(evaluator.call.release, id, reason)
  }

  /**
   * Refuses a request and records the object. A deletion gets a 404, since a 403 would leave an uninstall stuck. A
   * hook's deletion or an update gets a 403, or Helm would go on as if it had happened.
   */
  async #spare(
    release: Release,
    object: ObjectId & { uid?: string },
    reason: DeleteReason | undefined,
  ): Promise<Denial> {
    const { journal } = this.#run
    const spared = { ...object, release: { namespace: release.namespace, name: release.name } }
    journal.note({ type: 'stopped', object: spared })
    this.#stopped.push({ release, what: describeObject(object) })
    // Record the object before Helm gets the answer and forgets it.
    if (reason) await journal.record({ type: 'spared', object: spared })
    const message = `shipstep has spared ${describeObject(object)}, as this would delete data`
    return { status: reason && reason.cause !== 'hook' ? 404 : 403, message, hides: reason?.isAwaited }
  }

  #report(findings: Finding[]): void {
    this.#run.journal.note({ type: 'found', findings })
  }
  #planned(id: ObjectId): Change[] {
    return this.#plan.changes.filter((it) => it.id.name === id.name && keyOf(it.id) === keyOf(id))
  }

  #withWaivers(findings: Finding[]): Finding[] {
    return withWaivers(findings, this.#plan.approvals.accepted, this.#plan.discovery)
  }
}
