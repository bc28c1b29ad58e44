import type { State } from 'js-yaml'
import { ManifestSyntaxError } from './documents.ts'

const CONTROL = /[^\t\n\r\x20-\x7E\x85\xA0-\uFFFD]/
const UNICODE_BREAK = /[\x85\u2028\u2029]/
const SPACED_SEPARATOR = /(?:(?<![ \t])[ \t]+)?([\u2028\u2029])[ \t]*/g

/**
 * Makes js-yaml read the text as kubectl's parser does, which refuses control characters and knows three more line
 * breaks.
 */
export function asGoYamlReadsIt(text: string): string {
  const at = text.search(CONTROL)
  if (at !== -1) {
    const code = text.charCodeAt(at).toString(16).toUpperCase().padStart(4, '0')
    const message = text.includes('\0')
      ? 'It is not text. Save it as UTF-8.'
      : `kubectl takes no raw U+${code}. Delete it, or write it as \\u${code} in double quotes.`
    throw new ManifestSyntaxError(message, text.slice(0, at).split('\n').length - 1)
  }
  return UNICODE_BREAK.test(text) ? text.replaceAll('\x85', '\n').replace(SPACED_SEPARATOR, '$1') : text
}

/**
 * Refuses a double-quoted string that js-yaml has just read from `start`, if it has an escape that kubectl takes only
 * in JSON.
 */
export function refuseJsonEscapes({ input, position, line }: State, start: number): void {
  if (input[position - 1] !== '"') return
  const quoted = input.slice(start, position).replace(/^(?:\s*#.*)*\s*/, '')
  if (!quoted.startsWith('"') || !/\\(\/|u[dD][89a-fA-F])/.test(quoted.replaceAll('\\\\', ''))) return
  throw new ManifestSyntaxError(
    'kubectl takes \\/ and \\uD800 to \\uDFFF only in JSON. Write the character itself, or use single quotes.',
    line,
  )
}
