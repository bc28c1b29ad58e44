import { formatCount } from '../../util/text.ts'

/** The most bytes in one file or on standard input. */
export const MAX_FILE_BYTES = 64 * 1024 ** 2

/** The most bytes in an unpacked chart archive. That is Helm's own limit. */
export const MAX_ARCHIVE_BYTES = 100 * 1024 ** 2

/** The most levels of nesting. The deepest CRDs have about 50. */
export const MAX_DEPTH = 200

/** The most characters and values that YAML aliases may add to one file. */
export const MAX_ALIAS_GROWTH = 8_000_000

export const TOO_DEEP = `It is nested more than ${MAX_DEPTH} levels deep, or an alias refers to itself. Flatten it.`
export const TOO_MANY_ALIASES = `Its aliases expand to more than ${formatCount(MAX_ALIAS_GROWTH)} characters. Use fewer, or split the file.`
