import { promisify } from 'node:util'
import { gunzip, gzip } from 'node:zlib'
import { z } from 'zod'
import type { MetadataEdit } from '../objects/fields/undo.ts'
import type { FieldsV1 } from '../objects/object.ts'

export const BACKUP_FORMAT = 1

/** One object's backup: a value in a Secret, as gzipped JSON. */
export interface BackupRecord extends MetadataEdit {
  group: string
  kind: string
  namespace: string
  name: string
  /** The run's previous record of this object is void: its patch lost a race and was never stored. */
  supersedes?: boolean
}

const entriesSchema = z.array(
  z.looseObject({
    manager: z.string().default(''),
    operation: z.enum(['Apply', 'Update']),
    apiVersion: z.string(),
    fieldsV1: z.custom<FieldsV1>().optional(),
  }),
)
const recordSchema = z.object({
  group: z.string(),
  kind: z.string(),
  namespace: z.string(),
  name: z.string(),
  uid: z.string(),
  lastApplied: z.string().optional(),
  withheld: z.boolean().optional(),
  before: entriesSchema,
  after: entriesSchema,
  supersedes: z.boolean().optional(),
})

export function encodeRecord(record: BackupRecord): Promise<Buffer> {
  return promisify(gzip)(JSON.stringify(record), { level: 1, chunkSize: 128 * 1024 })
}

export async function decodeRecord(base64: string): Promise<BackupRecord> {
  const json = await promisify(gunzip)(Buffer.from(base64, 'base64'))
  return recordSchema.parse(JSON.parse(json.toString()))
}

/** Groups items, in order, so that no group weighs more than `capacity` unless one item alone does. */
export function packBySize<T>(items: T[], weigh: (item: T) => number, capacity: number): T[][] {
  const groups: T[][] = []
  let load = Infinity
  for (const item of items) {
    load += weigh(item)
    if (load > capacity) {
      groups.push([])
      load = weigh(item)
    }
    groups.at(-1)?.push(item)
  }
  return groups
}
