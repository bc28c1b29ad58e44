import { createHash } from 'node:crypto'

// The forms in which a chart, or a message, may repeat a secret.

/** Shorter values, such as `admin` or `true`, would hide half of every manifest if they were looked for anywhere. */
export const SHORTEST_SECRET = 8

const CREDENTIAL =
  /(?:pass(?:word|wd|phrase)?|secret|token|auth|(?:api|access|private|secret)[_-]?key)["']?[ \t]{0,9}[:=][ \t]{0,9}["']?([^\s"',;/$][^\s"',;]*)|:\/\/[^\s:@/]{0,99}:([^\s@/]{1,199})@/gi
// Matches a line of a config file. Such a line is not secret by itself, since other files have it too.
const SETTING = /^(- )?["']?[\w./-]{1,99}["']? ?(:( |$)|=[^=])|[{};]$|^[#[<]/
// YAML reads a leading *, & or ! as an alias, an anchor or a tag. A parser's error repeats the rest, so mask that too.
const YAML_INDICATORS = /^[*&!]+/
const HTML: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&#34;', "'": '&#39;' }

export function encodingsOf(bytes: Buffer): string[] {
  const text = bytes.toString()
  if (text.trim() === '') return []
  const parts = [
    ...new Set([text, text.trim(), text.replace(YAML_INDICATORS, ''), ...secretPartsOf(text)]),
  ].filter(isLongEnough)
  return [
    ...(isLongEnough(text) ? base64Forms(bytes) : []),
    ...hashesOf(bytes),
    ...parts.flatMap((part) => [...escapedForms(part), ...base64Forms(Buffer.from(part))]),
  ].filter(isLongEnough)
}

export function hashesOf(bytes: Buffer): string[] {
  return ['sha256', 'sha1'].map((algorithm) => createHash(algorithm).update(bytes).digest('hex'))
}

/** Returns each encoding of a short value, or the short credentials inside a longer one. */
export function shortPartsOf(bytes: Buffer): { text: string; name?: string }[] {
  const text = bytes.toString().trim()
  if (text === '') return []
  if (!isLongEnough(text))
    return [...new Set([...escapedForms(text), bytes.toString('base64')])].map((it) => ({ text: it }))
  return credentialsIn(text).flatMap((part) =>
    part && !isLongEnough(part) ? { text: part, name: 'password' } : [],
  )
}

export function linesOf(text: string): string[] {
  return text.split('\n').map((line) => line.trim())
}

/** Returns the parts of a file that are secret by themselves: its credentials, and each line that is no setting, as in a private key. */
function secretPartsOf(text: string): string[] {
  return [...credentialsIn(text), ...linesOf(text).filter((line) => !SETTING.test(line))]
}

/** Finds the values that are named like a password or a token, or that are the password of a URL. */
export function credentialsIn(value: unknown, name = ''): string[] {
  if (typeof value === 'string')
    return [...`${name}${name && '='}${value}`.matchAll(CREDENTIAL)].map(
      ([, setting, inUrl]) => setting ?? inUrl ?? '',
    )
  if (typeof value !== 'object' || !value) return []
  const nameOf = (key: string): string => (key === 'value' && 'name' in value ? String(value.name) : key)
  return Object.entries(value).flatMap(([key, child]) => credentialsIn(child, nameOf(key)))
}

function escapedForms(text: string): string[] {
  const inJson = (plain: string): string => JSON.stringify(plain).slice(1, -1)
  const inGoJson = (plain: string): string => inJson(plain).replace(/[&<>]/g, (it) => `\\u00${hex(it)}`)
  const inUrl = encodeURIComponent(text)
  const inGoUrl = inUrl.replace(/[!'()*]/g, (it) => `%${hex(it).toUpperCase()}`)
  return [
    text,
    // The text escaped for JSON once, and twice for JSON inside a JSON string.
    ...[inJson(text), inGoJson(text)].flatMap((once) => [once, inJson(once)]),
    inUrl,
    inGoUrl,
    inGoUrl.replaceAll('%20', '+'),
    text.replaceAll("'", "''"),
    text.replace(/[&<>"']/g, (it) => HTML[it] ?? it),
  ]
}

/**
 * Returns the base64 of a value at each of the three alignments that it can have in a longer text, such as
 * `user:password`.
 */
function base64Forms(bytes: Buffer): string[] {
  const within = [0, 1, 2].map((before) =>
    Buffer.concat([Buffer.alloc(before), bytes])
      .toString('base64')
      .slice(Math.ceil((before * 4) / 3), Math.floor(((before + bytes.length) * 4) / 3)),
  )
  return [bytes.toString('base64'), ...within]
}

function hex(character: string): string {
  return character.charCodeAt(0).toString(16)
}

function isLongEnough(text: string): boolean {
  return text.length >= SHORTEST_SECRET
}
