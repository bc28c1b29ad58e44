import type { Discovery } from '../../clients/kube/discovery.ts'
import { kindKeyOf, type ObjectId } from '../../objects/object.ts'
import { ShipstepError } from '../../util/errors.ts'
import { type Finding, kindArgument } from '../model/finding.ts'
import { requireKnownRules } from './catalogue.ts'

/** Names findings by their rule, and by as much of their object as it gives. */
export interface FindingPattern {
  rule: string
  kind?: string
  namespace?: string
  name?: string
}

/** Lets findings pass without acting on them: somebody has accepted them, or a step will clear them. */
export interface Waiver extends FindingPattern {
  remedy: 'accept' | 'step'
  /** Where the waiver was declared: `--accept`, a module or a step. */
  by: string
  /**
   * The waiver names exactly one object: a kind without a group is a built-in one, and no namespace means
   * cluster-scoped.
   */
  isExact?: boolean
}

/**
 * Parses `RULE`, `RULE=NAME`, `RULE=NAMESPACE/NAME`, `RULE=KIND/NAME` or `RULE=KIND/NAMESPACE/NAME`. An ambiguous
 * value gives a waiver for each reading.
 */
export function parseAcceptance(text: string): Waiver[] {
  const [rule = '', ...rest] = text.split('=')
  requireKnownRules([rule], '--accept')
  const [, namespace, name] = rest.length > 0 ? (/^(?:(.*)\/)?(.*)$/s.exec(rest.join('=')) ?? []) : []
  // An empty name is refused, so that an unset shell variable does not accept every object.
  if (name === '')
    throw new ShipstepError(
      `--accept ${text} names no object`,
      `Give a name, or accept them all with --accept ${rule}.`,
    )
  const waiver: Waiver = { rule, namespace, name, remedy: 'accept', by: '--accept' }
  const [kind, ...path] = namespace?.split('/') ?? []
  return kind ? [waiver, { ...waiver, kind, namespace: path.join('/'), isExact: true }] : [waiver]
}

export function withWaivers(
  findings: Finding[],
  waivers: Waiver[],
  discovery: Discovery | undefined,
): Finding[] {
  return findings.map((finding) => {
    const matching = finding.cover ? [] : waivers.filter((it) => waiverMatches(it, finding, discovery))
    const isAcceptable = finding.severity === 'warning' || finding.isAcceptable
    const waiver = matching.find(({ remedy }) => remedy === 'step' || isAcceptable)
    if (waiver) return { ...finding, cover: { remedy: waiver.remedy, by: waiver.by } }
    if (matching.length === 0) return finding
    return {
      ...finding,
      message: `${finding.message}\nThis cannot be accepted, since the run would certainly fail.`,
    }
  })
}

/** The values of `--accept` that name none of the findings. */
export function unmatchedAcceptances(texts: string[], findings: Finding[]): string[] {
  // Ignore the kind for a covered finding, since a short name such as `pvc` cannot be resolved without discovery.
  const fits = (waiver: Waiver, finding: Finding): boolean =>
    waiverMatches(finding.cover ? { ...waiver, kind: undefined } : waiver, finding, undefined)
  return texts.filter(
    (text) => !parseAcceptance(text).some((waiver) => findings.some((it) => fits(waiver, it))),
  )
}

function waiverMatches(waiver: Waiver, { rule, object }: Finding, discovery: Discovery | undefined): boolean {
  if (waiver.rule !== rule || !namesObject(waiver, object, discovery)) return false
  if (!waiver.isExact || !object) return true
  const { kind = kindArgument(object) } = waiver
  const resource = discovery?.lookUp(kind)
  const isItsKind =
    kind.toLowerCase() === kindArgument(object) || (resource && kindKeyOf(resource) === kindKeyOf(object))
  return waiver.namespace === object.namespace && Boolean(isItsKind)
}

/** Whether each part that the pattern gives fits the object. A kind is spelt as `kubectl get` takes it. */
export function namesObject(
  { kind, namespace, name }: Omit<FindingPattern, 'rule'>,
  object: ObjectId | undefined,
  discovery: Discovery | undefined,
): boolean {
  const isKind = (wanted: string): boolean => {
    const resource = discovery?.lookUp(wanted)
    const spellings = [object?.kind, `${object?.kind}.${object?.group}`, object && kindArgument(object)].map(
      (it) => it?.toLowerCase(),
    )
    return (
      spellings.includes(wanted.toLowerCase()) ||
      Boolean(resource && object && kindKeyOf(resource) === kindKeyOf(object))
    )
  }
  return (
    (!kind || isKind(kind)) &&
    (!namespace || namespace === object?.namespace) &&
    (!name || name === object?.name)
  )
}
