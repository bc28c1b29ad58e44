import { randomUUID } from 'node:crypto'

// JSON.parse rounds integers past 2^53, so these functions carry them through as marked strings.

const MARK = `integer-${randomUUID()}:`
const MAY_HAVE_LARGE = /[:,[]-?\d{16}/
const STRING_OR_LARGE = /"[^"\\]*(?:\\.[^"\\]*)*"|(?<=[:,[])-?\d{16,}(?=[,\]}])/g
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, 'g')

/** Parses JSON without rounding large integers. It expects no spaces, as the API server sends none. */
export function parseExactly(json: string): unknown {
  if (!MAY_HAVE_LARGE.test(json)) return JSON.parse(json)
  return JSON.parse(
    json.replace(STRING_OR_LARGE, (token) => (token.startsWith('"') ? token : `"${MARK}${token}"`)),
  )
}

export function stringifyExactly(value: unknown): string {
  return JSON.stringify(value).replace(MARKED, '$1')
}
