import { FAILSAFE_SCHEMA, Type } from 'js-yaml'

export const MERGE_TAG = 'tag:yaml.org,2002:merge'
export const FLOAT_TAG = 'tag:yaml.org,2002:float'

const NULL = /^(~|null|Null|NULL|)$/
const TRUE = /^(y|Y|yes|Yes|YES|on|On|ON|true|True|TRUE)$/
const FALSE = /^(n|N|no|No|NO|off|Off|OFF|false|False|FALSE)$/
const INTEGER = /^[-+]?(0x[\da-f]{1,64}|0o?[0-7]{1,64}|0b[01]{1,64}|0|[1-9]\d{0,19})$/i
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i
const NOT_FINITE = /^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/

/** Returns a possible number without the underscores that group its digits, or '' for any other text. */
function withoutUnderscores(text: string): string {
  if (text.startsWith('.')) return text.replace(/(?<=\d)_(?=\d)/g, '')
  return /^[-+\d]/.test(text) ? text.replaceAll('_', '') : ''
}

/** Parses an integer as go-yaml does. The result is a bigint only if a double would lose digits that kubectl keeps. */
function parseInteger(text: string): number | bigint | undefined {
  const digits = withoutUnderscores(text)
  if (!INTEGER.test(digits)) return undefined
  const magnitude = BigInt(digits.replace(/^[-+]/, '').replace(/^0(?=\d)/, '0o'))
  const value = digits.startsWith('-') ? -magnitude : magnitude
  if (value < -(2n ** 63n) || value >= 2n ** 64n) return undefined
  return value >= 2n ** 63n || Number.isSafeInteger(Number(value)) ? Number(value) : value
}

function parseFloatScalar(text: string): number | undefined {
  if (NOT_FINITE.test(text)) return Number.NaN
  const digits = withoutUnderscores(text)
  return FLOAT.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : undefined
}

function scalar(tag: string, read: (text: string) => unknown): Type {
  return new Type(tag, {
    kind: 'scalar',
    resolve: (text: string | null) => read(text ?? '') !== undefined,
    construct: (text: string | null) => read(text ?? ''),
  })
}

/** Scalars as go-yaml 2 reads them for kubectl: the booleans and octals of YAML 1.1, but no dates or base 60. */
export const KUBECTL_SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: [
    scalar('tag:yaml.org,2002:null', (text) => (NULL.test(text) ? null : undefined)),
    scalar('tag:yaml.org,2002:bool', (text) => TRUE.test(text) || (FALSE.test(text) ? false : undefined)),
    scalar('tag:yaml.org,2002:int', parseInteger),
    scalar(FLOAT_TAG, parseFloatScalar),
    scalar(MERGE_TAG, (text) => (text === '<<' ? text : undefined)),
  ],
  explicit: [
    scalar('tag:yaml.org,2002:binary', (text) => Buffer.from(text, 'base64').toString()),
    // Every other tag, such as !Ref or !!timestamp, is ignored.
    new Type('', { kind: 'scalar', multi: true, construct: (text: string | null) => text ?? '' }),
    new Type('', { kind: 'sequence', multi: true }),
    new Type('', { kind: 'mapping', multi: true }),
  ],
})
