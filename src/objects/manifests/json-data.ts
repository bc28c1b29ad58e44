import { isRecord } from '../object.ts'
import { type DocumentPath, ManifestSyntaxError } from './documents.ts'
import { MAX_DEPTH, TOO_DEEP, TOO_MANY_ALIASES } from './limits.ts'
import { UNRENDERED } from './yaml.ts'

/** How many more characters and values a file may expand to. */
export interface ExpansionBudget {
  left: number
}

export interface JsonData {
  data: unknown
  /** How much longer JavaScript writes its numbers than kubectl: 9999999999999999 is rounded up, -0 loses its sign. */
  excessBytes: number
}

/** Copies a parsed value into a tree that JSON can hold, with every alias written out. */
export function toJsonData(
  root: unknown,
  at: DocumentPath,
  allowance: ExpansionBudget,
  isJson: boolean,
): JsonData {
  const path = [...at]
  let excessBytes = 0

  function copyChild(step: string | number, value: unknown): unknown {
    // js-yaml parses the inner braces of an unrendered {{ .Values.name }} into this key.
    if (step === '[object Object]') throw new ManifestSyntaxError(UNRENDERED, path)
    if (path.push(step) > MAX_DEPTH) throw new ManifestSyntaxError(TOO_DEEP, path)
    allowance.left -= 1 + lengthOf(step) + lengthOf(value)
    if (allowance.left < 0) throw new ManifestSyntaxError(TOO_MANY_ALIASES, path)
    const child = copy(value)
    path.pop()
    return child
  }

  function copy(value: unknown): unknown {
    if (typeof value === 'string') return wellFormed(value)
    if (Array.isArray(value)) return value.map((item, index) => copyChild(index, item))
    if (isRecord(value)) {
      return Object.fromEntries(
        Object.keys(value).map((key) => [wellFormed(key), copyChild(key, value[key])]),
      )
    }
    if (Number.isNaN(value))
      throw new ManifestSyntaxError('JSON has no .inf or .nan. Put the value in quotes.', path)
    if (isJson && Object.is(value, -0)) excessBytes -= 1
    if (typeof value !== 'bigint') return value
    excessBytes += String(Number(value)).length - String(value).length
    return Number(value)
  }

  return { data: copy(root), excessBytes }
}

/** Replaces a lone surrogate as Go does. JSON.stringify would escape it instead, which changes the size. */
function wellFormed(text: string): string {
  return text.replace(/\p{Surrogate}/gu, '\uFFFD')
}

function lengthOf(value: unknown): number {
  return typeof value === 'string' ? value.length : 0
}
