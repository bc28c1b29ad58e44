import { closest } from 'fastest-levenshtein'

const ITEMS_SHOWN = 10

/** A sentence that offers the name most like a misspelt one, or '' if there are no names. */
export function didYouMean(given: string, names: string[]): string {
  const inOtherCase = names.find((name) => name.toLowerCase() === given.toLowerCase())
  return names.length > 0 ? ` Did you mean ${inOtherCase ?? closest(given, names)}?` : ''
}

/** Quotes the arguments so that a user can paste them into a POSIX shell. shipstep itself never uses a shell. */
export function shellCommand(words: string[]): string {
  return words
    .map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`))
    .join(' ')
}

/** Formats a whole number as in 262,144. toLocaleString would load ICU, which takes a tenth of a second. */
export function formatCount(amount: number): string {
  return String(amount).replace(/\B(?=(\d{3})+$)/g, ',')
}

/** Joins the first few items with commas, and says how many more there are. */
export function listOf(items: string[], shown = ITEMS_SHOWN): string {
  return `${items.slice(0, shown).join(', ')}${items.length > shown ? ` and ${items.length - shown} more` : ''}`
}

export function formatBytes(amount: number): string {
  return `${formatCount(amount)} ${amount === 1 ? 'byte' : 'bytes'}`
}

export function countLineBreaks(text: string): number {
  let count = 0
  for (let at = text.indexOf('\n'); at !== -1; at = text.indexOf('\n', at + 1)) count++
  return count
}
