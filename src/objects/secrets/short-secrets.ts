// A short secret, such as `4821` or `admin`, also occurs by chance. So it is masked only as a whole word, and the
// shorter or more common it is, the more its context must suggest a secret.

const DISTINCT_LENGTH = 4
const COMMON = /^(true|false|null|none)$/i
const NAMES_A_CREDENTIAL = /pass|pwd?|pin|token|secret|key|auth|salt|code|credential/i
// A run of base64 that may encode a short secret, as in `Basic dXNlcjpwaW4=`.
const BASE64 = /(?<![A-Za-z\d+/])[A-Za-z\d+/]{6,}={0,2}/g
const PRINTABLE = /^[\s -~]+$/
const MIXED = /[a-z].*[^a-z]|[^a-z].*[a-z]/

interface Entry {
  /** The keys under which the value was found, in lower case and without punctuation. */
  names: Set<string>
  /**
   * The value was declared secret, or its key or its characters suggest a password. A user name or a port in a Secret
   * is no credential.
   */
  isCredential: boolean
}

export class ShortSecrets {
  readonly #entries = new Map<string, Entry>()
  /** The words in object names, which every report shows and which are therefore not masked. */
  readonly #public = new Set<string>()
  #pattern: RegExp | undefined

  add(text: string, { name, isDeclared }: { name: string; isDeclared: boolean }): void {
    const entry = this.#entries.get(text) ?? { names: new Set(), isCredential: false }
    if (lettersAndDigits(name)) entry.names.add(lettersAndDigits(name))
    entry.isCredential ||= isDeclared || NAMES_A_CREDENTIAL.test(name) || MIXED.test(text)
    if (!this.#entries.has(text)) this.#pattern = undefined
    this.#entries.set(text, entry)
  }

  exempt(names: string): void {
    for (const word of names.split(/[^\p{L}\p{N}]+/u)) this.#public.add(word)
  }

  /** Masks short secrets in a field's value. `place` is the field's path. */
  inValue(text: string, place: string, masked: string): string {
    if (this.#entries.size === 0) return text
    const holdsOne = (base64: string): boolean => {
      const decoded = Buffer.from(base64, 'base64').toString('latin1')
      return PRINTABLE.test(decoded) && this.#inPlainValue(decoded, place, masked) !== decoded
    }
    return this.#inPlainValue(
      text.replace(BASE64, (it) => (holdsOne(it) ? masked : it)),
      place,
      masked,
    )
  }

  #inPlainValue(text: string, place: string, masked: string): string {
    return this.#replace(text, masked, (word, { names, isCredential }, at) => {
      const line = lettersAndDigits(`${place}${text.slice(text.lastIndexOf('\n', at) + 1, at)}`)
      const isWhole = text === word || text === `${word}\n`
      if ((isWhole || isCredential) && [...names].some((name) => line.includes(name))) return true
      if (this.#public.has(word) || COMMON.test(word)) return false
      return word.length >= DISTINCT_LENGTH ? isWhole || isCredential : isWhole && isCredential
    })
  }

  /** Masks short secrets in a sentence, but not where they could be shipstep's own words or numbers. */
  inProse(text: string, masked: string): string {
    return this.#replace(text, masked, (word, { isCredential }, at) => {
      if (!isCredential || this.#public.has(word) || COMMON.test(word)) return false
      const isQuoted =
        text[at - 1] === '"' && /^\\*"/.test(text.slice(at + word.length, at + word.length + 4))
      return isQuoted || (word.length >= DISTINCT_LENGTH && !/^[A-Z]?[a-z]+$/.test(word))
    })
  }

  #replace(
    text: string,
    masked: string,
    isSecret: (word: string, entry: Entry, at: number) => boolean,
  ): string {
    if (this.#entries.size === 0) return text
    this.#pattern ??= wholeWordPattern([...this.#entries.keys()])
    return text.replace(this.#pattern, (word, at: number) => {
      const entry = this.#entries.get(word)
      return entry && isSecret(word, entry, at) ? masked : word
    })
  }
}

function wholeWordPattern(words: string[]): RegExp {
  const longestFirst = words.sort((one, other) => other.length - one.length)
  const choices = longestFirst.map((word) => word.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&'))
  // A word may also follow a flag at once, as in `mysql -p4821`.
  return new RegExp(
    `(?:(?<![A-Za-z\\d])|(?<=(?:^|[\\s"'])-[A-Za-z]))(?:${choices.join('|')})(?![A-Za-z\\d])`,
    'g',
  )
}

function lettersAndDigits(text: string): string {
  return text.toLowerCase().replace(/[^a-z\d]/g, '')
}
