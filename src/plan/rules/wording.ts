import type { Difference } from '../../objects/compare.ts'
import { formatPath } from '../../objects/fields/field-path.ts'
import type { FieldPath } from '../../objects/fields/field-set.ts'
import { isSecret } from '../../objects/kinds.ts'
import { namespacedName, type ObjectId } from '../../objects/object.ts'
import { formatCount, listOf, shellCommand } from '../../util/text.ts'
import { maskDifference } from '../diff/masking.ts'
import type { Change, Tally } from '../model/change.ts'
import { kindArgument, type RemedyName } from '../model/finding.ts'
import type { Unit } from '../model/unit.ts'
import { isApplicationUnit } from '../sources/argocd/unit.ts'
import type { RuleContext } from './rule.ts'

const VALUE_LENGTH = 60

export const PROJECT_FILE = 'shipstep.yaml'
export const KEEPS_A_COPY = 'shipstep keeps a copy of the old value, which a rollback brings back.'

export function listOfPaths(paths: FieldPath[], shown?: number): string {
  return listOf([...new Set(paths.map(formatPath))], shown)
}

/** Formats a tally as in `214 Certificates, such as web/tls, api/tls`. */
export function formatTally({ count, examples }: Tally, kind: string): string {
  const plural = kind.replace(/(?<=[^aeiou])y$/, 'ie').replace(/(s|x|ch|sh)$/, '$1e')
  const amount = count === 1 ? `1 ${kind}` : `${formatCount(count)} ${plural}s`
  return count > examples.length
    ? `${amount}, such as ${examples.join(', ')}`
    : `${amount} (${examples.join(', ')})`
}

/**
 * Formats a value for a message. A long one is left out and not cut, since a secret that is cut in half could not be
 * masked.
 */
export function shortValue(value: unknown): string {
  const text = JSON.stringify(value) ?? 'unset'
  return text.length > VALUE_LENGTH ? 'a long value' : text
}

/** A field with its old and new value, as far as those may be shown. */
export function describeField(change: Change, field: Difference, { secrets }: RuleContext): string {
  const path = formatPath(field.path)
  if (isSecret(change.id) && field.path[0] !== 'f:type') return path
  const { before, after } = maskDifference(change, field, secrets)
  return `${path} (from ${shortValue(before)} to ${shortValue(after)})`
}

/** A kubectl command about one object, to paste. */
export function kubectlCommand(
  { kubectl }: RuleContext,
  verb: string | string[],
  { group, kind, namespace, name }: ObjectId,
  ...args: string[]
): string {
  const type = [kind.toLowerCase(), group].filter(Boolean).join('.')
  return shellCommand([
    ...kubectl,
    ...(namespace ? [`--namespace=${namespace}`] : []),
    ...[verb].flat(),
    type,
    name,
    ...args,
  ])
}

/** Names a unit within a sentence, as in `release shop/web`. */
export function describeUnit(unit: Unit): string {
  return `${isApplicationUnit(unit) ? 'Application' : 'release'} ${namespacedName(unit)}`
}

/** Names the program that writes a unit's objects. */
export function writerOf(unit: Unit): string {
  return isApplicationUnit(unit) ? 'Argo CD' : 'Helm'
}

/** Formats a remedy as TypeScript for a module. Names are escaped, whatever characters they hold. */
export function remedySource(
  name: RemedyName | 'accept',
  object: ObjectId | undefined,
  rule?: string,
): string {
  return `{ ${remedyFields(name, object, rule)
    .map(([key, value]) => `${key}: ${quoted(value)}`)
    .join(', ')} }`
}

/** Formats a remedy as an entry of the list in shipstep.yaml. */
export function remedyEntry(name: RemedyName | 'accept', object: ObjectId, rule?: string): string {
  const scalar = (text: string): string =>
    /^(?!null$)[a-z][\w.-]*$/i.test(text) ? text : JSON.stringify(text)
  return `- {${remedyFields(name, object, rule)
    .map(([key, value]) => `${key}: ${scalar(value)}`)
    .join(', ')}}`
}

function remedyFields(
  name: string,
  object: ObjectId | undefined,
  rule: string | undefined,
): [string, string][] {
  const fields = {
    do: name,
    rule,
    kind: object && kindArgument(object),
    namespace: object?.namespace,
    name: object?.name,
  }
  return Object.entries(fields).flatMap(([key, value]) => (value ? [[key, value]] : []))
}

export function quoted(text: string): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`
  return `'${text.replace(/[^ -~]|['\\]/g, escaped)}'`
}

/** The part of a fix that offers a remedy. The plan adds the line to paste. */
export function remedyFix(advice: string, name: RemedyName): string {
  return `${advice} The remedy \`${name}\` does that.`
}
