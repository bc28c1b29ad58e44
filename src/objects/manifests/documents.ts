import { countLineBreaks } from '../../util/text.ts'

export interface DocumentText {
  text: string
  /** The line of the file on which the text starts. */
  line: number
  /** Whether the text is JSON. kubectl's JSON parser takes characters and escapes that its YAML parser does not. */
  isJson: boolean
}

const SEPARATOR = /---(?<=(?:^|\n)---)[ \t]*(?:#[^\n]*)?\r?(?=\n|$)/
// The gap between two concatenated JSON objects. A match cannot be inside a string, since JSON strings have no raw line
// breaks.
const NEXT_JSON_OBJECT = /(?=\n\{)(?<=\}\s*)/

/** Cuts a file into documents before parsing, as kubectl does, so that a broken one does not hide the rest. */
export function splitDocuments(file: string): DocumentText[] {
  let nextLine = 1
  return file
    .split(SEPARATOR)
    .flatMap((text) => (/^\s*\{/.test(text) ? text.split(NEXT_JSON_OBJECT) : [text]))
    .map((text) => {
      const line = nextLine
      nextLine += countLineBreaks(text)
      // Concatenated files keep their byte order marks, so any document may start with one.
      return { text: text.replace(/^(\n?)\uFEFF/, '$1'), line, isJson: /^\s*\{\s*"/.test(text) }
    })
}

/** The keys and indexes that lead from a document's root to one of its fields. */
export type DocumentPath = readonly (string | number)[]

/** Why a document cannot be read, and where. The message never quotes the document, which may be a Secret. */
export class ManifestSyntaxError extends Error {
  /** A line of the document, counted from 0, or a field. */
  readonly at: number | DocumentPath

  constructor(message: string, at: number | DocumentPath = []) {
    super(message)
    this.at = at
  }
}

/** Returns the path in Helm's `# Source:` comment. It is copied, since a part of a string keeps the whole in memory. */
export function sourceCommentOf(text: string): string | undefined {
  return structuredClone(/^# Source: (.*\S)/m.exec(text)?.[1])
}
