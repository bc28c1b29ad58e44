import type { ObjectId } from '../../objects/object.ts'
import type { Mask } from '../../objects/secrets/secrets.ts'
import { ShipstepError } from '../../util/errors.ts'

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
export interface Offer {
  do: RemedyName
  /** One line for the module: what it achieves here. */
  why: string
  /** Why a person has to decide on it, if that is so. */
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
  /** The best first. */
  offers?: Offer[]
  /** The error is a risk that somebody may take, and no certain failure. Warnings can always be accepted. */
  isAcceptable?: boolean
  /** What lets it pass: a remedy, an acceptance or a step, and where that was declared. */
  cover?: { remedy: RemedyName | 'accept' | 'step'; by: string }
}

/** A finding in JSON. The names are null where it is about no object. */
export interface FindingSummary extends Pick<Finding, 'rule' | 'severity' | 'message' | 'fix'> {
  kind: string | null
  namespace: string | null
  name: string | null
  /** The remedy that covers it, or else the one that would. */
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

export function isBlocker({ severity, cover }: Finding): boolean {
  return severity === 'error' && !cover
}

/** The errors that nothing covers. */
export function blockersOf(findings: Finding[]): Blocker[] {
  return findings.filter(isBlocker).map(({ rule, object, message, fix }) => ({ rule, object, message, fix }))
}

export class BlockedError extends ShipstepError {
  readonly findings: Finding[]

  constructor(findings: Finding[]) {
    // Only the rules, since this goes into the ledger and a finding may quote the server.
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

export function distinct(findings: Finding[]): Finding[] {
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

export function masked(finding: Finding, mask: Mask): Finding {
  const offers = finding.offers?.map((offer) => ({
    ...offer,
    why: mask(offer.why),
    caution: mask(offer.caution),
  }))
  return { ...finding, message: mask(finding.message), fix: mask(finding.fix), offers }
}
