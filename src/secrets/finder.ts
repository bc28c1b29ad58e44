import { SHORTEST_SECRET } from './spellings.ts'

export type Span = [start: number, end: number]

const LONGEST_PIECE = 64
const INDENTATION = /(?<=\n|\\n)[ \t]+/g

/** Finds any of many texts, however they are indented or folded, in a time that depends only on the text that is searched. */
export class Finder {
  /** A long text is kept in pieces, which bounds the work at each place. */
  readonly #pieces = new Set<string>()
  readonly #ignored = new Set<string>()
  /** The lengths of the pieces, by the hash of their start. */
  readonly #lengths = new Map<number, number[]>()

  add(text: string): void {
    const flat = flattened(text).trim()
    for (let at = 0; at < flat.length && flat.length >= SHORTEST_SECRET; at += LONGEST_PIECE) {
      const piece = flat.slice(Math.max(0, Math.min(at, flat.length - LONGEST_PIECE)), at + LONGEST_PIECE)
      const hash = hashAt(piece, 0)
      const lengths = this.#lengths.get(hash) ?? []
      if (!lengths.includes(piece.length)) this.#lengths.set(hash, [...lengths, piece.length])
      if (!this.#ignored.has(piece)) this.#pieces.add(piece)
    }
  }

  /** Stops looking for whatever this text holds. */
  ignore(text: string): void {
    for (const piece of [...this.#matches(text)].map((span) => text.slice(...span))) {
      this.#ignored.add(piece)
      this.#pieces.delete(piece)
    }
  }

  /** In order, and merged where they touch. */
  spansIn(text: string): Span[] {
    if (this.#pieces.size === 0 || text.length < SHORTEST_SECRET) return []
    const spans: Span[] = []
    for (const [start, end] of this.#matches(flattened(text))) {
      const last = spans.at(-1)
      if (last && start <= last[1]) last[1] = Math.max(last[1], end)
      else spans.push([start, end])
    }
    return spans.length > 0 ? withIndentation(text, spans) : spans
  }

  *#matches(text: string): Generator<Span> {
    for (let at = 0; at + SHORTEST_SECRET <= text.length; at++) {
      const lengths = this.#lengths.get(hashAt(text, at))
      if (!lengths) continue
      for (const end of lengths.map((length) => at + length))
        if (end <= text.length && this.#pieces.has(text.slice(at, end))) yield [at, end]
    }
  }
}

/** YAML folds a long text by putting a line break in the place of a space. */
function flattened(text: string): string {
  return text.replace(INDENTATION, '').replaceAll('\n', ' ')
}

function hashAt(text: string, start: number): number {
  let hash = 0
  for (let at = start; at < start + SHORTEST_SECRET; at++)
    hash = (hash * 131 + text.charCodeAt(at)) & 0x3fffffff
  return hash
}

/** Moves places in the text without its indentation to the text itself. */
function withIndentation(text: string, spans: Span[]): Span[] {
  const indents = text.matchAll(INDENTATION)
  let [next, shift] = [indents.next().value, 0]
  const moved = (at: number): number => {
    for (; next && next.index <= at + shift; next = indents.next().value) shift += next[0].length
    return at + shift
  }
  return spans.map(([start, end]) => [moved(start), moved(end - 1) + 1])
}
