import { isRecord } from './object.ts'
import { listAt, valueAt } from './value-at.ts'

export type Labels = Record<string, string>

export interface LabelSelector {
  matchLabels?: Labels
  matchExpressions?: { key: string; operator: string; values?: string[] }[]
}

/** Reads a selector that nothing may have validated, as in a custom resource. */
function requirementsOf(selector: LabelSelector): NonNullable<LabelSelector['matchExpressions']> {
  const matchLabels = valueAt(selector, ['matchLabels'])
  return [
    ...Object.entries(isRecord(matchLabels) ? matchLabels : {}).map(([key, value]) => ({
      key,
      operator: 'In',
      values: [String(value)],
    })),
    ...listAt(selector, ['matchExpressions'])
      .filter(isRecord)
      .map((it) => ({
        key: String(it.key),
        operator: String(it.operator),
        values: listAt(it, ['values']).map(String),
      })),
  ]
}

/** Formats a label selector as a list request takes it. */
export function formatSelector(selector: LabelSelector): string {
  return requirementsOf(selector)
    .map(({ key, operator, values }) => {
      if (values?.length) return `${key} ${operator.toLowerCase()} (${values.join(',')})`
      return operator === 'Exists' ? key : `!${key}`
    })
    .join(',')
}

export function selects(selector: LabelSelector = {}, labels?: Labels): boolean {
  return requirementsOf(selector).every(({ key, operator, values }) => {
    const value = labels?.[key]
    const isMet = value !== undefined && (!values?.length || values.includes(String(value)))
    return isMet === (operator === 'In' || operator === 'Exists')
  })
}

/** Returns the fewest labels that a selector matches. */
export function labelsMatching(selector: LabelSelector): Labels {
  const wanted = requirementsOf(selector).filter(({ operator }) => operator === 'In' || operator === 'Exists')
  return Object.fromEntries(wanted.map(({ key, values }) => [key, values?.[0] ?? 'true']))
}
