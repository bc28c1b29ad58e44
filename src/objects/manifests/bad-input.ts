/** The way from a document's root to one of its fields. */
export type DocumentPath = readonly (string | number)[]

/** Why a document cannot be read, and where. The message never quotes the document, which may be a Secret. */
export class BadInput extends Error {
  /** A line of the document, counted from 0, or a field. */
  readonly at: number | DocumentPath

  constructor(message: string, at: number | DocumentPath = []) {
    super(message)
    this.at = at
  }
}
