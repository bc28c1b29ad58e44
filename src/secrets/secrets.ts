import type { Manifest } from '../objects/object.ts'
import { idOf, isRecord, isSecret, kindKeyOf, RECORD_TYPE } from '../objects/object.ts'
import type { Span } from './finder.ts'
import { Finder } from './finder.ts'
import { credentialsIn, linesOf, SHORTEST_SECRET, spellingsOf } from './spellings.ts'

/** Hides secrets wherever they turn up in a value. */
export type Mask = <T>(value: T) => T

export const MASKED = '(masked)'

/** All that one command has come to know as secret. Whatever it prints or records goes through here. */
export class Secrets {
  readonly #finder = new Finder()
  readonly #known = new Set<string>()
  /** Of the values that have several. */
  readonly #lines = new Set<string>()
  readonly #public: string[] = []

  /** The operator's own words, such as an environment's name, stay readable even if a Secret holds them too. */
  exempt(...words: string[]): void {
    this.#public.push(...words)
  }

  add(value: string | Buffer): void {
    const bytes = Buffer.from(value)
    const key = bytes.toString('base64')
    if (this.#known.has(key)) return
    this.#known.add(key)
    for (const spelling of new Set(spellingsOf(bytes))) this.#finder.add(spelling)
    const lines = linesOf(bytes.toString().trim())
    if (lines.length > 1) for (const line of lines) if (line.length >= SHORTEST_SECRET) this.#lines.add(line)
  }

  /** Takes the values of the Secrets among these. A user name such as `postgres` may be in their names, which every report shows. */
  addFrom(objects: (Manifest | undefined)[]): void {
    const present = objects.filter((object) => object !== undefined)
    for (const secret of present.filter((it) => isSecret(idOf(it)) && it.type !== RECORD_TYPE)) {
      for (const base64 of Object.values(secret.data ?? {})) this.add(Buffer.from(String(base64), 'base64'))
      for (const text of Object.values(secret.stringData ?? {})) this.add(String(text))
    }
    // Where an Application's chart is not rendered, nothing else tells which of its values end up in a Secret.
    for (const { spec } of present.filter((it) => kindKeyOf(idOf(it)).startsWith('argoproj.io/Application')))
      for (const credential of credentialsIn(spec)) this.add(credential)
    const names = new Set(present.map(({ metadata }) => `${metadata.namespace} ${metadata.name}`))
    this.#finder.ignore([...this.#public, ...names].join(' '))
  }

  readonly mask: Mask = <T>(value: T): T => this.#maskValue(value) as T

  spansIn(text: string): Span[] {
    return this.#finder.spansIn(text)
  }

  /** For a program's output, which comes a line at a time. */
  maskOutput(text: string): string {
    return this.#maskText(text).replace(/^([ \t|]*)(.*)$/gm, (all, margin: string, line: string) =>
      this.#lines.has(line.trim()) ? `${margin}${MASKED}` : all,
    )
  }

  #maskValue(value: unknown): unknown {
    if (typeof value === 'string') return this.#maskText(value)
    if (typeof value === 'number') return this.#maskText(String(value)) === MASKED ? MASKED : value
    if (Array.isArray(value)) return value.map((item) => this.#maskValue(item))
    return isRecord(value)
      ? Object.fromEntries(
          Object.entries(value).map(([key, child]) => [this.#maskText(key), this.#maskValue(child)]),
        )
      : value
  }

  #maskText(text: string): string {
    return maskedAt(text, this.spansIn(text))
  }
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
