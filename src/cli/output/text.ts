import { ANNOTATION_LIMIT } from '../../objects/object.ts'
import { formatCount } from '../../util/text.ts'

/** Colours a text, or leaves it plain where colour is not wanted. */
export type Paint = (style: 'bold' | 'dim' | 'red' | 'yellow' | 'green', text: string) => string

export const plain: Paint = (_style, text) => text

/** Makes control characters visible, so that a name from a cluster or a file cannot steer the terminal. */
export function printable(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, (character) => {
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`
  })
}

export function size(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`
  return bytes < 1024 ** 2 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 1024 ** 2).toFixed(1)} MiB`
}

/**
 * Formats a size as a percentage of the annotation limit. It rounds down, so that an object with room left never shows
 * 100%.
 */
export function shareOfLimit(bytes: number): string {
  return `${Math.floor((bytes * 100) / ANNOTATION_LIMIT)}%`
}

export function count(amount: number, noun: string): string {
  return `${formatCount(amount)} ${noun}${amount === 1 ? '' : 's'}`
}

/**
 * Aligns rows as kubectl does. A heading that starts with '>' aligns its column to the right. A table without rows has
 * no lines.
 */
export function table(headings: string[], rows: string[][], paint: Paint): string[] {
  if (rows.length === 0) return []
  const cells = [headings.map((heading) => heading.replace(/^>/, '')), ...rows].map((row) =>
    row.map(printable),
  )
  const widths = headings.map((_, column) =>
    cells.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
  )
  const align = (cell: string, column: number): string =>
    headings[column]?.startsWith('>') ? cell.padStart(widths[column] ?? 0) : cell.padEnd(widths[column] ?? 0)
  const [head = '', ...body] = cells.map((row) => row.map(align).join('  ').trimEnd())
  return [paint('bold', head), ...body]
}

export function json(document: object): string {
  return JSON.stringify({ schemaVersion: 1, ...document }, null, 2)
}
