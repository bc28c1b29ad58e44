import { idOf, isRecord, isSecret, kindKeyOf, type Manifest, RECORD_TYPE } from '../object.ts'
import { Finder, type Span } from './finder.ts'
import { ShortSecrets } from './short-secrets.ts'
import { credentialsIn, hashesOf, linesOf, SHORTEST_SECRET, shortPartsOf, spellingsOf } from './spellings.ts'

/** Hides secrets wherever they turn up in a value. */
export type Mask = <T>(value: T) => T

export const MASKED = '(masked)'

// Charts cut a hash short, to fit a label or a name.
const SHORTEST_HASH = 8
const HASH = new RegExp(String.raw`(?<![\da-f])[\da-f]{${SHORTEST_HASH},}`, 'g')
const CHECKSUM = new RegExp(String.raw`^(sha\d+[:-])?${HASH.source}$`)
// The hash of a commit or an image hides nothing, and a reviewed plan has to bind it.
const NAMES_A_CHECKSUM = /checksum|secret|credential|passw|^(?!.*(git|commit|rev|image|version|build)).*hash/i

/** All that one command has come to know as secret. Whatever it prints or records goes through here. */
export class Secrets {
  readonly #finder = new Finder()
  readonly #short = new ShortSecrets()
  readonly #known = new Set<string>()
  /** How the hashes of the values begin. */
  readonly #hashStarts = new Set<string>()
  /** Of the values that have several. */
  readonly #lines = new Set<string>()
  readonly #public: string[] = []

  /** The operator's own words, such as an environment's name, stay readable even if a Secret holds them too. */
  exempt(...words: string[]): void {
    this.#public.push(...words)
  }

  /** `name` is the key that has the value. One that `isDeclared` comes from a vault or an encrypted file. */
  add(value: string | Buffer, { name = '', isDeclared = true } = {}): void {
    const bytes = Buffer.from(value)
    for (const short of shortPartsOf(bytes))
      this.#short.add(short.text, { name: short.name ?? name, isDeclared })
    const key = bytes.toString('base64')
    if (this.#known.has(key)) return
    this.#known.add(key)
    for (const spelling of new Set(spellingsOf(bytes))) this.#finder.add(spelling)
    if (bytes.length > 0)
      for (const hash of hashesOf(bytes)) this.#hashStarts.add(hash.slice(0, SHORTEST_HASH))
    const lines = linesOf(bytes.toString().trim())
    if (lines.length > 1) for (const line of lines) if (line.length >= SHORTEST_SECRET) this.#lines.add(line)
  }

  /** Takes the values of the Secrets among these. A user name such as `postgres` may be in their names, which every report shows. */
  addFrom(objects: (Manifest | undefined)[]): void {
    const present = objects.filter((object) => object !== undefined)
    for (const secret of present.filter((it) => isSecret(idOf(it)) && it.type !== RECORD_TYPE)) {
      for (const [name, base64] of Object.entries(secret.data ?? {}))
        this.add(Buffer.from(String(base64), 'base64'), { name, isDeclared: false })
      for (const [name, text] of Object.entries(secret.stringData ?? {}))
        this.add(String(text), { name, isDeclared: false })
    }
    // Where an Application's chart is not rendered, nothing else tells which of its values end up in a Secret.
    for (const { spec } of present.filter((it) => kindKeyOf(idOf(it)).startsWith('argoproj.io/Application')))
      for (const credential of credentialsIn(spec)) this.add(credential)
    const names = new Set(present.map(({ metadata }) => `${metadata.namespace} ${metadata.name}`))
    const shown = [...this.#public, ...names].join(' ')
    this.#finder.ignore(shown)
    this.#short.exempt(shown)
  }

  readonly mask: Mask = <T>(value: T): T =>
    mapLeaves(
      value,
      '',
      (text) => this.#maskText(text),
      (it) => this.#maskText(it),
    ) as T

  /** For the value of an object's field, whose path is `place`. */
  maskField(value: unknown, place: string): unknown {
    return this.mask(this.maskByContext(value, place))
  }

  /** Hides what only its place shows to be secret: a short value, or a checksum by which a guess at one could be tested. */
  maskByContext(value: unknown, place: string): unknown {
    if (this.#known.size === 0) return value
    return mapLeaves(value, place, (text, at) => {
      if (CHECKSUM.test(text) && NAMES_A_CHECKSUM.test(at)) return MASKED
      const unhashed = text.replace(HASH, (it) =>
        this.#hashStarts.has(it.slice(0, SHORTEST_HASH)) ? MASKED : it,
      )
      return this.#short.inValue(unhashed, at, MASKED)
    })
  }

  /** Of the secrets that are long enough to be found anywhere. */
  spansIn(text: string): Span[] {
    return this.#finder.spansIn(text)
  }

  /** For a program's output, which comes a line at a time, and is indented to set it off from shipstep's own. */
  maskOutput(text: string): string {
    return this.#maskText(text).replace(/^([ \t|]*)(.*)$/gm, (all, margin: string, line: string) => {
      if (this.#lines.has(line.trim())) return `${margin}${MASKED}`
      return margin ? `${margin}${this.#short.inValue(line, '', MASKED)}` : all
    })
  }

  #maskText(text: string): string {
    return this.#short.inProse(maskedAt(text, this.spansIn(text)), MASKED)
  }
}

/** A number is replaced only as a whole. An item with a `name` lends that to the place of its fields. */
function mapLeaves(
  value: unknown,
  place: string,
  ofText: (text: string, place: string) => string,
  ofKey = (key: string): string => key,
): unknown {
  if (typeof value === 'string') return ofText(value, place)
  // With a space after it, as a bare count or port says less than a text that is just the secret.
  if (typeof value === 'number') return ofText(`${value} `, place) === `${MASKED} ` ? MASKED : value
  if (Array.isArray(value)) return value.map((item) => mapLeaves(item, place, ofText, ofKey))
  if (!isRecord(value)) return value
  const named = typeof value.name === 'string' ? value.name : ''
  return Object.fromEntries(
    Object.entries(value).map(([key, child]) => [
      ofKey(key),
      mapLeaves(child, key === 'name' ? key : `${named}.${key}`, ofText, ofKey),
    ]),
  )
}

export function maskedAt(text: string, spans: Span[]): string {
  const between = spans.map(([start], index) => text.slice(spans[index - 1]?.[1] ?? 0, start))
  return [...between, text.slice(spans.at(-1)?.[1] ?? 0)].join(MASKED)
}

/** Whether masking could have made the one text of the other. */
export function mayBe(masked: string, plain: string): boolean {
  const [first = '', ...rest] = masked.split(MASKED)
  const last = rest.pop()
  if (last === undefined) return masked === plain
  let at = plain.startsWith(first) ? first.length : Infinity
  for (const part of rest) at = plain.includes(part, at) ? plain.indexOf(part, at) + part.length : Infinity
  return at + last.length <= plain.length && plain.endsWith(last)
}
