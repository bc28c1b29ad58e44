import { count } from './text.ts'

// GitHub takes 65,536 characters in a comment. This leaves room for whatever a pipeline adds.
const MAX_LENGTH = 59_000
const MAX_BLOCK = 12_000

/** Joins blocks into a pull request comment. What does not fit is left out from the end, and the comment says so. */
export function comment(blocks: string[], command: string): string {
  let length = 0
  const fitting = blocks.filter((block) => {
    length += block.length + 2
    return length <= MAX_LENGTH
  })
  const rest = blocks.length - fitting.length
  const note = `**${count(rest, 'more section')} did not fit.** \`shipstep ${command}\` shows them.`
  return [...fitting, ...(rest > 0 ? [note] : [])].join('\n\n')
}

/**
 * Puts lines in a code fence that is longer than any run of backticks in them, so that nothing is markup, a link or a
 * mention.
 */
export function fenced(lines: string[], language = ''): string {
  const whole = lines.join('\n')
  const text = whole.length > MAX_BLOCK ? `${whole.slice(0, MAX_BLOCK)}\n(cut short)` : whole
  const fence = '`'.repeat(Math.max(2, ...[...text.matchAll(/`+/g)].map(([run]) => run.length)) + 1)
  return text && `${fence}${language}\n${text}\n${fence}`
}
