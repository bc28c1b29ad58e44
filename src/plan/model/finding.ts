import { isBuiltIn, isCrd } from '../../objects/kinds.ts'
import type { ObjectId } from '../../objects/object.ts'
import type { Mask } from '../../objects/secrets/secrets.ts'
import { ShipstepError } from '../../util/errors.ts'
import { shellCommand } from '../../util/text.ts'

export type Severity = 'error' | 'warning'

export const REMEDY_NAMES = [
  'recreate',
  'keep',
  'adopt',
  'overwrite',
  'migrate-storage',
  'repair-record',
] as const
export type RemedyName = (typeof REMEDY_NAMES)[number]

/** A remedy that would deal with a finding. */
export interface RemedyOffer {
  do: RemedyName
  /** What the remedy achieves here, in one line, for the comment in a module. */
  why: string
  /** The risk because of which a person has to decide on the remedy, if there is one. */
  caution?: string
}

/** What a rule has found. Every command reports it in this one shape. */
export interface Finding {
  rule: string
  severity: Severity
  message: string
  /** A sentence, then any lines to paste. */
  fix: string
  object?: ObjectId
  file?: string
  line?: number
  /** The remedies that would cover the finding, the best first. */
  offers?: RemedyOffer[]
  /** The error is a risk that somebody may take, and no certain failure. Warnings can always be accepted. */
  isAcceptable?: boolean
  /** When it is right to accept the finding, worded to follow "If". */
  acceptIf?: string
  /** The warning blocks like an error, since the run has --fail-on warning. */
  isBlocking?: boolean
  /** What lets the finding pass: a remedy, an acceptance or a step, and where that was declared. */
  cover?: { remedy: RemedyName | 'accept' | 'step'; by: string }
}

/** A finding in JSON. The names are null where it is about no object. */
export interface FindingSummary extends Pick<Finding, 'rule' | 'severity' | 'message' | 'fix'> {
  kind: string | null
  namespace: string | null
  name: string | null
  /** The remedy that covers the finding, or else the one that would. */
  remedy: string | null
  coveredBy: string | null
}

export type Blocker = Pick<Finding, 'rule' | 'object' | 'message' | 'fix'>

export function summarizeFinding({
  rule,
  severity,
  message,
  fix,
  object,
  offers,
  cover,
}: Finding): FindingSummary {
  const { kind = null, namespace = null, name = null } = object ?? {}
  return {
    rule,
    severity,
    message,
    fix,
    kind,
    namespace,
    name,
    remedy: cover?.remedy ?? offers?.[0]?.do ?? null,
    coveredBy: cover?.by ?? null,
  }
}

export function isBlocker({ severity, cover, isBlocking = false }: Finding): boolean {
  return (severity === 'error' || isBlocking) && !cover
}

/** Makes an open warning block, if the run fails on warnings. */
export function failingOn(lowest: Severity | undefined, finding: Finding): Finding {
  const { rule, object, severity, cover, acceptIf = 'that is meant' } = finding
  if (lowest !== 'warning' || severity !== 'warning' || cover) return finding
  const advice = `It blocks because of --fail-on warning. If ${acceptIf}, pass ${acceptFlag(rule, object)}.`
  return { ...withAdvice(finding, advice), isBlocking: true, isAcceptable: true }
}

/** Adds a sentence to the finding's fix, before any lines to paste. */
export function withAdvice(finding: Finding, sentence: string): Finding {
  const [advice, ...toPaste] = finding.fix.split('\n')
  return { ...finding, fix: [`${advice} ${sentence}`, ...toPaste].join('\n') }
}

/** The findings that stop a run. */
export function blockersOf(findings: Finding[]): Blocker[] {
  return findings.filter(isBlocker).map(({ rule, object, message, fix }) => ({ rule, object, message, fix }))
}

export class BlockedError extends ShipstepError {
  readonly findings: Finding[]

  constructor(findings: Finding[]) {
    // The message names only the rules, since it goes into the ledger, and a finding may quote the server.
    super(
      `Blocked by ${[...new Set(blockersOf(findings).map(({ rule }) => rule))].join(', ')}`,
      'Clear each blocker, and run this again.',
    )
    this.findings = findings
  }
}

export function assertUnblocked(findings: Finding[]): void {
  if (findings.some(isBlocker)) throw new BlockedError(findings)
}

export function distinctFindings(findings: Finding[]): Finding[] {
  return [...new Map(findings.map((it) => [JSON.stringify([it.rule, it.object, it.message]), it])).values()]
}

export function planChanged(message: string, object?: ObjectId): Finding {
  return {
    rule: 'plan-changed',
    severity: 'error',
    object,
    message,
    fix: 'Make a new plan, and have it reviewed.',
  }
}

export function maskFinding(finding: Finding, mask: Mask): Finding {
  const offers = finding.offers?.map((offer) => ({
    ...offer,
    why: mask(offer.why),
    caution: mask(offer.caution),
  }))
  return { ...finding, message: mask(finding.message), fix: mask(finding.fix), offers }
}

/** Returns the object's kind as `kubectl get` takes it, with the group where another kind might have the same name. */
export function kindArgument(object: ObjectId): string {
  if (isCrd(object)) return 'crd'
  const kind = object.kind.toLowerCase()
  return isBuiltIn(object.group) || object.group === 'helm.sh' ? kind : `${kind}.${object.group}`
}

/** Returns the `--accept` flag that names exactly this object, or the whole rule if there is none. */
export function acceptFlag(rule: string, object: ObjectId | undefined): string {
  if (!object) return `--accept ${rule}`
  const subject = [kindArgument(object), object.namespace, object.name].filter(Boolean).join('/')
  return shellCommand(['--accept', `${rule}=${subject}`])
}
