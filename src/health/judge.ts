import type { Discovery } from '../clients/kube/discovery.ts'
import { isSecret } from '../objects/kinds.ts'
import { describeObject, type NamespacedName, type ObjectId } from '../objects/object.ts'
import { isUnhealthy } from '../objects/status.ts'
import type { Session } from '../state/session.ts'
import { listOf } from '../util/text.ts'
import { awaitAll } from '../util/time.ts'
import type { BaselineLookup } from './baseline.ts'
import { type Check, runChecks } from './checks.ts'
import { type Assessment, type HealthSnapshot, readHealth } from './snapshot.ts'
import type { HealthTarget } from './targets.ts'
import type { VerifyLimits } from './tracker.ts'
import { readUndeployed } from './undeployed.ts'
import { withUnseen } from './unseen.ts'
import { forbiddenKindsWarning, type Verification, verify } from './verify.ts'
import { WebhookProber } from './webhooks/prober.ts'

/** All that one verification looks at. */
export interface VerificationSubject {
  targets: HealthTarget[]
  before: BaselineLookup
  /** The ConfigMaps and Secrets whose content the run has replaced. */
  rewritten?: ObjectId[]
  discovery: Discovery
  /** The releases that something else was to deploy, and that Helm must have as deployed. */
  expected: NamespacedName[]
  /** The releases that may have broken a webhook, as `namespace/name`. */
  suspects: string[]
  checks: Check[]
}

const UNLISTED_WEBHOOKS =
  'This user may not list webhook configurations, so no webhook was tried. A Secret that has changed may be the certificate of one.'

/** Verifies the objects and the webhooks, and then runs the checks. `gaps` says what could not be seen. */
export async function judge(
  session: Session,
  { targets, before, rewritten, discovery, expected, suspects, checks }: VerificationSubject,
  limits: VerifyLimits,
  counts: (assessment: Assessment) => boolean,
): Promise<Verification & { gaps: string[] }> {
  const start = performance.now()
  const prober = new WebhookProber(session, discovery, suspects, targets)
  const readSnapshot = async (): Promise<HealthSnapshot> => {
    const [seen, webhooks] = await awaitAll([
      readHealth(session, targets, { before, rewritten, countsRestarts: true }),
      prober.read(before),
    ])
    return readUndeployed(session, expected, { ...seen, assessments: [...seen.assessments, ...webhooks] })
  }
  const ofChecks: Assessment[] = []
  const onceQuiet = async (): Promise<void> => {
    const { timeoutMs } = limits
    const leftMs = (timeoutMs || Infinity) - (performance.now() - start)
    ofChecks.push(...(await runChecks(session, checks, { timeoutMs, leftMs, before, counts })))
  }
  const hasChecks = checks.length > 0
  const ofObjects = await verify(
    session,
    readSnapshot,
    { ...limits, hasChecks },
    { counts, ...(hasChecks && { onceQuiet }) },
  )
  const isBlind = prober.isForbidden && rewritten?.some(isSecret)
  const failedChecks = ofChecks.filter((it) => isUnhealthy(it.health.status) && counts(it))
  return {
    ...ofObjects,
    verdict: failedChecks.length > 0 ? 'failed' : ofObjects.verdict,
    failing: [...ofObjects.failing, ...failedChecks],
    assessments: [...(await withUnseen(session.kube, discovery, ofObjects.assessments)), ...ofChecks],
    gaps: [
      ...forbiddenKindsWarning(ofObjects.forbidden),
      ...(isBlind ? [UNLISTED_WEBHOOKS] : []),
      ...probationWarning(ofObjects),
    ],
  }
}

function probationWarning({ verdict, onProbation }: Verification): string[] {
  const names = listOf(
    onProbation.map(({ id }) => describeObject(id)),
    3,
  )
  return verdict === 'passed' && names
    ? [
        `The time was up while a probe or a new file could still have broken ${names}. Raise --verify-timeout.`,
      ]
    : []
}
