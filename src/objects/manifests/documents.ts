export interface DocumentText {
  text: string
  /** The line of the file on which the text starts. */
  line: number
  /** kubectl has a parser of its own for JSON, which takes characters and escapes that its YAML parser does not. */
  isJson: boolean
}

const SEPARATOR = /(?<=^|\n)---[ \t]*(?:#[^\n]*)?\r?(?=\n|$)/
// JSON has no raw line break inside a string, so this can only lie between two objects.
const NEXT_JSON_OBJECT = /(?=\n\{)(?<=\}\s*)/

/** Cuts a file into documents before parsing, as kubectl does, so that a broken one does not hide the rest. */
export function splitDocuments(file: string): DocumentText[] {
  let nextLine = 1
  return file
    .split(SEPARATOR)
    .flatMap((text) => (/^\s*\{/.test(text) ? text.split(NEXT_JSON_OBJECT) : [text]))
    .map((text) => {
      const line = nextLine
      for (let at = text.indexOf('\n'); at !== -1; at = text.indexOf('\n', at + 1)) nextLine++
      // Files that were joined bring their byte order marks with them.
      return { text: text.replace(/^(\n?)\uFEFF/, '$1'), line, isJson: /^\s*\{\s*"/.test(text) }
    })
}
