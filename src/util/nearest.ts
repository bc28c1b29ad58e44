import { closest } from 'fastest-levenshtein'

/** A sentence that offers the name most like a misspelt one, or '' if there are no names. */
export function didYouMean(given: string, names: string[]): string {
  const inOtherCase = names.find((name) => name.toLowerCase() === given.toLowerCase())
  return names.length > 0 ? ` Did you mean ${inOtherCase ?? closest(given, names)}?` : ''
}
