import { createHash } from 'node:crypto'

// The forms in which a chart, or a message, may repeat a secret.

/** Shorter values, such as `admin` or `true`, would hide half of every manifest if they were looked for anywhere. */
export const SHORTEST_SECRET = 8

const CREDENTIAL =
  /(?:pass(?:word|wd|phrase)?|secret|token|auth|(?:api|access|private|secret)[_-]?key)["']?[ \t]{0,9}[:=][ \t]{0,9}["']?([^\s"',;/$][^\s"',;]*)|:\/\/[^\s:@/]{0,99}:([^\s@/]{1,199})@/gi
// One such line says little by itself, and other files have it too.
const SETTING = /^(- )?["']?[\w./-]{1,99}["']? ?(:( |$)|=[^=])|[{};]$|^[#[<]/
// A parser takes what follows these for an anchor or a tag, and quotes it in its error.
const YAML_INDICATORS = /^[*&!]+/
const HTML: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&#34;', "'": '&#39;' }

export function spellingsOf(bytes: Buffer): string[] {
  const text = bytes.toString()
  if (text.trim() === '') return []
  const parts = [...new Set([text, text.trim(), text.replace(YAML_INDICATORS, ''), ...partsOf(text)])].filter(
    isLongEnough,
  )
  return [
    ...(isLongEnough(text) ? inBase64(bytes) : []),
    ...hashesOf(bytes),
    ...parts.flatMap((part) => [...escaped(part), ...inBase64(Buffer.from(part))]),
  ].filter(isLongEnough)
}

export function hashesOf(bytes: Buffer): string[] {
  return ['sha256', 'sha1'].map((algorithm) => createHash(algorithm).update(bytes).digest('hex'))
}

/** The value, if it is short, in each spelling. Of a longer one, the short credentials in it. */
export function shortPartsOf(bytes: Buffer): { text: string; name?: string }[] {
  const text = bytes.toString().trim()
  if (text === '') return []
  if (!isLongEnough(text))
    return [...new Set([...escaped(text), bytes.toString('base64')])].map((it) => ({ text: it }))
  return credentialsIn(text).flatMap((part) =>
    part && !isLongEnough(part) ? { text: part, name: 'password' } : [],
  )
}

export function linesOf(text: string): string[] {
  return text.split('\n').map((line) => line.trim())
}

/** What is secret by itself in a file: its credentials, and the lines of a key. */
function partsOf(text: string): string[] {
  return [...credentialsIn(text), ...linesOf(text).filter((line) => !SETTING.test(line))]
}

/** What has the name of a password or a token, or stands in a URL as one. */
export function credentialsIn(value: unknown, name = ''): string[] {
  if (typeof value === 'string')
    return [...`${name}${name && '='}${value}`.matchAll(CREDENTIAL)].map(
      ([, setting, inUrl]) => setting ?? inUrl ?? '',
    )
  if (typeof value !== 'object' || !value) return []
  const nameOf = (key: string): string => (key === 'value' && 'name' in value ? String(value.name) : key)
  return Object.entries(value).flatMap(([key, child]) => credentialsIn(child, nameOf(key)))
}

function escaped(text: string): string[] {
  const inJson = (plain: string): string => JSON.stringify(plain).slice(1, -1)
  const inGoJson = (plain: string): string => inJson(plain).replace(/[&<>]/g, (it) => `\\u00${hex(it)}`)
  const inUrl = encodeURIComponent(text)
  const inGoUrl = inUrl.replace(/[!'()*]/g, (it) => `%${hex(it).toUpperCase()}`)
  return [
    text,
    // As it stands in JSON, and in JSON that is itself a value.
    ...[inJson(text), inGoJson(text)].flatMap((once) => [once, inJson(once)]),
    inUrl,
    inGoUrl,
    inGoUrl.replaceAll('%20', '+'),
    text.replaceAll("'", "''"),
    text.replace(/[&<>"']/g, (it) => HTML[it] ?? it),
  ]
}

/** Within a longer text, as in `user:password`, it may start at any of three places in a group of base64. */
function inBase64(bytes: Buffer): string[] {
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
