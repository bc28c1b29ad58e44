export type Labels = Record<string, string>

export interface LabelSelector {
  matchLabels?: Labels
  matchExpressions?: { key: string; operator: string; values?: string[] }[]
}

function requirementsOf({
  matchLabels,
  matchExpressions,
}: LabelSelector): NonNullable<typeof matchExpressions> {
  const equalities = Object.entries(matchLabels ?? {}).map(([key, value]) => ({
    key,
    operator: 'In',
    values: [value],
  }))
  return [...equalities, ...(matchExpressions ?? [])]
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
    const isMet = value !== undefined && (!values?.length || values.includes(value))
    return isMet === (operator === 'In' || operator === 'Exists')
  })
}
