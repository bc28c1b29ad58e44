import { RE2JS } from 're2js'

/** Matches a glob as Argo CD does: `*` also matches a slash, and a malformed pattern matches nothing. */
export function matchesGlob(pattern: string, value: string): boolean {
  const expression = pattern
    .replace(/[.+^$()|\\]/g, '\\$&')
    .replace(/\{([^}]*)\}/g, (_, list: string) => `(${list.replaceAll(',', '|')})`)
    .replaceAll('[!', '[^')
    .replaceAll('?', '.')
    .replace(/\*+/g, '.*')
  try {
    return RE2JS.matches(expression, value)
  } catch {
    return false
  }
}
