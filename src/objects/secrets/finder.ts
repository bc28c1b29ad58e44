import { SHORTEST_SECRET } from './encodings.ts'

export type Span = [start: number, end: number]

const LONGEST_PIECE = 64
const SIEVE_BITS = 20
const INDENTATION = /(?<=\n|\\n)[ \t]+/g

/** Finds any of many texts, however they are indented or folded, in a time that depends only on the text that is searched. */
export class SecretFinder {
  /** The texts to find, cut into short pieces to bound the work at each position. */
  readonly #pieces = new Set<string>()
  readonly #ignored = new Set<string>()
  /** The lengths of the pieces, by the hash of their start. */
  readonly #lengths = new Map<number, number[]>()
  /** A bitmap of those hashes, which rules out nearly every position faster than a map lookup. */
  readonly #sieve = new Uint8Array(2 ** SIEVE_BITS)

  add(text: string): void {
    const flat = unfoldLines(text).trim()
    for (let at = 0; at < flat.length && flat.length >= SHORTEST_SECRET; at += LONGEST_PIECE) {
      const piece = flat.slice(Math.max(0, Math.min(at, flat.length - LONGEST_PIECE)), at + LONGEST_PIECE)
      let hash = 0
      for (let index = 0; index < SHORTEST_SECRET; index++) hash = rollHash(hash, piece.charCodeAt(index))
      this.#sieve[slotOf(hash)] = 1
      const lengths = this.#lengths.get(hash) ?? []
      if (!lengths.includes(piece.length)) this.#lengths.set(hash, [...lengths, piece.length])
      if (!this.#ignored.has(piece)) this.#pieces.add(piece)
    }
  }

  /** Stops searching for any secret that occurs in this text. */
  ignore(text: string): void {
    for (const piece of this.#matches(text).map((span) => text.slice(...span))) {
      this.#ignored.add(piece)
      this.#pieces.delete(piece)
    }
  }

  /** Returns the ranges of the text that hold a secret, in order and merged where they touch. */
  spansIn(text: string): Span[] {
    if (this.#pieces.size === 0 || text.length < SHORTEST_SECRET) return []
    const spans: Span[] = []
    for (const [start, end] of this.#matches(unfoldLines(text))) {
      const last = spans.at(-1)
      if (last && start <= last[1]) last[1] = Math.max(last[1], end)
      else spans.push([start, end])
    }
    return spans.length > 0 ? withIndentation(text, spans) : spans
  }

  #matches(text: string): Span[] {
    const matches: Span[] = []
    let hash = 0
    for (let at = 1 - SHORTEST_SECRET; at + SHORTEST_SECRET <= text.length; at++) {
      hash = rollHash(hash, text.charCodeAt(at + SHORTEST_SECRET - 1))
      if (at < 0 || !this.#sieve[slotOf(hash)]) continue
      for (const length of this.#lengths.get(hash) ?? [])
        if (at + length <= text.length && this.#pieces.has(text.slice(at, at + length)))
          matches.push([at, at + length])
    }
    return matches
  }
}

/** Removes indentation and turns line breaks into spaces, so that a secret is found even after YAML has folded it. */
function unfoldLines(text: string): string {
  return text.replace(INDENTATION, '').replaceAll('\n', ' ')
}

/**
 * Adds a character to a rolling hash of the last SHORTEST_SECRET characters. Older ones are shifted out of the 32
 * bits.
 */
function rollHash(hash: number, character: number): number {
  return (hash << (32 / SHORTEST_SECRET)) ^ character
}

function slotOf(hash: number): number {
  return Math.imul(hash, 0x9e3779b1) >>> (32 - SIEVE_BITS)
}

/** Maps ranges in the text without indentation back to ranges in the original text. */
function withIndentation(text: string, spans: Span[]): Span[] {
  const indents = text.matchAll(INDENTATION)
  let [next, shift] = [indents.next().value, 0]
  const moved = (at: number): number => {
    for (; next && next.index <= at + shift; next = indents.next().value) shift += next[0].length
    return at + shift
  }
  return spans.map(([start, end]) => [moved(start), moved(end - 1) + 1])
}
