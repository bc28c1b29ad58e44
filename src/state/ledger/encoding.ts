// The ledger as the content of its ConfigMap.

import { gunzipSync, gzipSync } from 'node:zlib'
import { isRecord } from '../../objects/object.ts'
import { ShipstepError } from '../../util/errors.ts'
import { FORMAT, type Ledger, ledgerSchema, packedPartSchema } from './format.ts'
import { withoutOldestDeploy } from './history.ts'
import { oldLedgerSchema } from './migrations.ts'

const PLAIN_KEY = 'ledger.json'
const PACKED_KEY = 'releases.json.gz'
const MAX_BYTES = 1024 ** 2
/** What a ledger may take before a sync, so that the rest of the run is sure to fit. */
const BYTES_BEFORE_SYNC = 900 * 1024
const MAX_UNPACKED_BYTES = 64 * 1024 ** 2

export interface LedgerContent {
  data?: Record<string, string>
  binaryData?: Record<string, string>
}

export function isSameContent(one: LedgerContent | undefined, other: LedgerContent | undefined): boolean {
  return (
    one?.data?.[PLAIN_KEY] === other?.data?.[PLAIN_KEY] &&
    one?.binaryData?.[PACKED_KEY] === other?.binaryData?.[PACKED_KEY]
  )
}

export function decodeLedger({ data, binaryData }: LedgerContent, place: string): Ledger {
  const damageError = (cause: string): ShipstepError =>
    new ShipstepError(
      `The ledger in ${place} is damaged: ${cause}`,
      'It was left as it is. Fix it, or save a copy, delete it and run `up --from` the deployed version.',
    )
  const parse = (
    key: string,
    stored: string | undefined,
    unpack = (text: string): string => text,
  ): object => {
    if (stored === undefined) throw damageError(`it has no key ${key}`)
    try {
      return Object(JSON.parse(unpack(stored))) as object
    } catch {
      throw damageError(`${key} is not ${key === PLAIN_KEY ? '' : 'gzipped '}JSON`)
    }
  }

  const plain = parse(PLAIN_KEY, data?.[PLAIN_KEY])
  const format = isRecord(plain) ? plain.format : undefined
  if (typeof format === 'number' && format > FORMAT) {
    throw new ShipstepError(
      `The ledger in ${place} is in format ${format}, and this shipstep reads format ${FORMAT}`,
      'It was left as it is. Use the newer shipstep that wrote it.',
    )
  }
  const unzip = (text: string): string =>
    gunzipSync(Buffer.from(text, 'base64'), { maxOutputLength: MAX_UNPACKED_BYTES }).toString()
  const { data: ledger, error } =
    format === FORMAT
      ? ledgerSchema.safeParse({ ...parse(PACKED_KEY, binaryData?.[PACKED_KEY], unzip), ...plain })
      : oldLedgerSchema.safeParse(plain)
  if (error)
    throw damageError(`${error.issues[0]?.path.join('.') || 'top level'}: ${error.issues[0]?.message}`)
  return ledger
}

/** The ways to make room, the least harmful first. Each is repeated until it returns undefined. */
const SHEDDINGS: ((ledger: Ledger) => Ledger | undefined)[] = [
  (ledger) => (ledger.runs.length > 5 ? { ...ledger, runs: ledger.runs.slice(0, 5) } : undefined),
  (ledger) => (ledger.deploys.length > 2 ? withoutOldestDeploy(ledger) : undefined),
  (ledger) => (ledger.proofs.length > 0 ? { ...ledger, proofs: [] } : undefined),
  (ledger) => (ledger.runs.length > 1 ? { ...ledger, runs: ledger.runs.slice(0, 1) } : undefined),
  withoutSourcesOfStrangers,
  withoutOldestDeploy,
]

/** Encodes a ledger, less whatever there is no room for. It refuses one that cannot be made to fit. */
export function encodeLedger(
  whole: Ledger,
  { isBeforeSync = false } = {},
): { ledger: Ledger; content: LedgerContent } {
  let ledger = whole
  let encoded = encode(ledger)
  for (const shed of SHEDDINGS) {
    for (let smaller = shed(ledger); smaller && encoded.bytes > BYTES_BEFORE_SYNC; smaller = shed(ledger)) {
      ledger = smaller
      encoded = encode(ledger)
    }
  }
  if (encoded.bytes <= (isBeforeSync ? BYTES_BEFORE_SYNC : MAX_BYTES))
    return { ledger, content: encoded.content }
  throw new ShipstepError(
    `The ledger has no room for this run: it would take ${Math.ceil(encoded.bytes / 1024)} KiB, and may take ${BYTES_BEFORE_SYNC / 1024}`,
    'That is enough for 1,000 releases with 100 secret values each. Split the releases among several helmfiles, each with a --state-namespace of its own.',
  )
}

function encode(ledger: Ledger): { content: LedgerContent; bytes: number } {
  const part = (isPacked: boolean): object =>
    Object.fromEntries(Object.entries(ledger).filter(([key]) => key in packedPartSchema.shape === isPacked))
  const [plain, packed] = [JSON.stringify(part(false), null, 1), gzipSync(JSON.stringify(part(true)))]
  return {
    content: { data: { [PLAIN_KEY]: plain }, binaryData: { [PACKED_KEY]: packed.toString('base64') } },
    bytes: Buffer.byteLength(plain) + packed.length,
  }
}

/** Forgets where the secrets were of releases that no known helmfile has, such as those of a bygone preview. */
function withoutSourcesOfStrangers(ledger: Ledger): Ledger | undefined {
  const known = new Set(ledger.helmfiles.flatMap(({ releases }) => releases))
  const all = Object.entries(ledger.secretSources)
  const kept = all.filter(([release]) => known.has(release))
  return kept.length < all.length ? { ...ledger, secretSources: Object.fromEntries(kept) } : undefined
}
