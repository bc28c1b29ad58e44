import { ShipstepError } from '../errors.ts'
import type { Discovery } from '../kube/discovery.ts'
import type { ObjectId } from '../objects/object.ts'
import { kindKeyOf } from '../objects/object.ts'
import { requireKnownRules } from './catalogue.ts'
import type { Finding } from './finding.ts'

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
  /** `--accept`, a module or a step. */
  by: string
}

/** `RULE`, `RULE=NAME` or `RULE=NAMESPACE/NAME` */
export function parseAcceptance(text: string): Waiver {
  const [rule = '', ...rest] = text.split('=')
  requireKnownRules([rule], '--accept')
  const [, namespace, name] = rest.length > 0 ? (/^(?:(.*)\/)?(.*)$/s.exec(rest.join('=')) ?? []) : []
  // An unset shell variable must not come to mean every object.
  if (name === '')
    throw new ShipstepError(
      `--accept ${text} names no object`,
      `Give a name, or accept them all with --accept ${rule}.`,
    )
  return { rule, namespace, name, remedy: 'accept', by: '--accept' }
}

export function withWaivers(
  findings: Finding[],
  waivers: Waiver[],
  discovery: Discovery | undefined,
): Finding[] {
  return findings.map((finding) => {
    const matching = finding.cover ? [] : waivers.filter((it) => matches(it, finding, discovery))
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
  return texts.filter((text) => {
    const pattern = parseAcceptance(text)
    return !findings.some((finding) => matches(pattern, finding, undefined))
  })
}

function matches(
  pattern: FindingPattern,
  { rule, object }: Finding,
  discovery: Discovery | undefined,
): boolean {
  return pattern.rule === rule && names(pattern, object, discovery)
}

/** Whether each part that the pattern gives fits the object. A kind is spelt as `kubectl get` takes it. */
export function names(
  { kind, namespace, name }: Omit<FindingPattern, 'rule'>,
  object: ObjectId | undefined,
  discovery: Discovery | undefined,
): boolean {
  const isKind = (wanted: string): boolean => {
    const resource = discovery?.lookUp(wanted)
    const spellings = [object?.kind, `${object?.kind}.${object?.group}`].map((it) => it?.toLowerCase())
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
