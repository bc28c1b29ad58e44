import { RELEASE_SECRET_TYPE } from '../helm-metadata.ts'
import { isSecret } from '../kinds.ts'
import { idOf, isRecord, kindKeyOf, type Manifest } from '../object.ts'
import { credentialsIn, encodingsOf, hashesOf, linesOf, SHORTEST_SECRET, shortPartsOf } from './encodings.ts'
import { SecretFinder, type Span } from './finder.ts'
import { ShortSecrets } from './short-secrets.ts'

/** Hides secrets wherever they turn up in a value. */
export type Mask = <T>(value: T) => T

export const MASKED = '(masked)'

// Charts truncate a hash to fit a label or a name, so a prefix of this length already counts.
const SHORTEST_HASH = 8
const HASH = new RegExp(String.raw`(?<![\da-f])[\da-f]{${SHORTEST_HASH},}`, 'g')
const CHECKSUM = new RegExp(String.raw`^(sha\d+[:-])?${HASH.source}$`)
// Field names under which a hash may be that of a secret. The hash of a commit or an image stays visible, since a
// reviewed plan must bind it.
const NAMES_A_CHECKSUM = /checksum|secret|credential|passw|^(?!.*(git|commit|rev|image|version|build)).*hash/i

/** The registry of the secret values that a command has seen. All that it prints or records is masked with it. */
export class Secrets {
  readonly #finder = new SecretFinder()
  readonly #short = new ShortSecrets()
  readonly #known = new Set<string>()
  /** The first characters of each secret's hashes. */
  readonly #hashStarts = new Set<string>()
  /** The single lines of multi-line secrets. */
  readonly #lines = new Set<string>()
  readonly #public: string[] = []

  /** The operator's own words, such as an environment's name, stay readable even if a Secret holds them too. */
  exempt(...words: string[]): void {
    this.#public.push(...words)
  }

  /**
   * Registers a secret value. `name` is its key, and `isDeclared` means that it came from a vault or an encrypted
   * file.
   */
  add(value: string | Buffer, { name = '', isDeclared = true } = {}): void {
    const bytes = Buffer.from(value)
    for (const short of shortPartsOf(bytes))
      this.#short.add(short.text, { name: short.name ?? name, isDeclared })
    const key = bytes.toString('base64')
    if (this.#known.has(key)) return
    this.#known.add(key)
    for (const spelling of new Set(encodingsOf(bytes))) this.#finder.add(spelling)
    if (bytes.length > 0)
      for (const hash of hashesOf(bytes)) this.#hashStarts.add(hash.slice(0, SHORTEST_HASH))
    const lines = linesOf(bytes.toString().trim())
    if (lines.length > 1) for (const line of lines) if (line.length >= SHORTEST_SECRET) this.#lines.add(line)
  }

  /**
   * Registers the values of the Secrets among these objects. A value that is also part of an object's name, such as
   * `postgres`, stays readable.
   */
  addFrom(objects: (Manifest | undefined)[]): void {
    const present = objects.filter((object) => object !== undefined)
    for (const secret of present.filter((it) => isSecret(idOf(it)) && it.type !== RELEASE_SECRET_TYPE)) {
      for (const [name, base64] of Object.entries(secret.data ?? {}))
        this.add(Buffer.from(String(base64), 'base64'), { name, isDeclared: false })
      for (const [name, text] of Object.entries(secret.stringData ?? {}))
        this.add(String(text), { name, isDeclared: false })
    }
    // An Application's chart may never be rendered, so values that look like credentials are registered by their key.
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

  /** Masks the value of an object's field, whose path is `place`. */
  maskField(value: unknown, place: string): unknown {
    return this.mask(this.maskByContext(value, place))
  }

  /**
   * Masks what only the field's path shows to be secret: a short value, or a checksum against which a guess could be
   * tested.
   */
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

  /** Returns the ranges of the text that hold a secret of at least SHORTEST_SECRET characters. */
  spansIn(text: string): Span[] {
    return this.#finder.spansIn(text)
  }

  /**
   * Masks text that may quote another program's output. Such lines are indented, which tells them from shipstep's own.
   */
  maskOutput(text: string): string {
    return this.#maskText(text).replace(/^([ \t|]*)(.*)$/gm, (all, margin: string, line: string) => {
      if (this.#lines.has(line.trim())) return `${margin}${MASKED}`
      return margin ? `${margin}${this.#short.inValue(line, '', MASKED)}` : all
    })
  }

  #maskText(text: string): string {
    return this.#short.inProse(maskSpans(text, this.spansIn(text)), MASKED)
  }
}

/**
 * Maps every string and number in a value, passing each one's path. The `name` of a list item becomes part of its
 * fields' path.
 */
function mapLeaves(
  value: unknown,
  place: string,
  ofText: (text: string, place: string) => string,
  ofKey = (key: string): string => key,
): unknown {
  if (typeof value === 'string') return ofText(value, place)
  // The added space keeps a count or a port from being masked merely because it equals a short secret.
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

export function maskSpans(text: string, spans: Span[]): string {
  const between = spans.map(([start], index) => text.slice(spans[index - 1]?.[1] ?? 0, start))
  return [...between, text.slice(spans.at(-1)?.[1] ?? 0)].join(MASKED)
}

/** Whether masking `plain` could have produced `masked`. */
export function couldBeMaskOf(masked: string, plain: string): boolean {
  const [first = '', ...rest] = masked.split(MASKED)
  const last = rest.pop()
  if (last === undefined) return masked === plain
  let at = plain.startsWith(first) ? first.length : Infinity
  for (const part of rest) at = plain.includes(part, at) ? plain.indexOf(part, at) + part.length : Infinity
  return at + last.length <= plain.length && plain.endsWith(last)
}
