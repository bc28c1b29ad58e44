/** The way from a document's root to one of its fields. */
export type FieldPath = readonly (string | number)[]

/** Why a document cannot be read, and where. The message never quotes the document, which may be a Secret. */
export class BadInput extends Error {
  /** A line of the document, counted from 0, or a field. */
  readonly at: number | FieldPath

  constructor(message: string, at: number | FieldPath = []) {
    super(message)
    this.at = at
  }
}
