import { readFile } from 'node:fs/promises'
import { resolve } from 'node:path'
import { loadAll } from 'js-yaml'
import { isRecord } from '../../objects/object.ts'
import { type Places, placesAt, placeTest } from '../../objects/secrets/places.ts'
import type { Secrets } from '../../objects/secrets/secrets.ts'
import { SHORTEST_SECRET } from '../../objects/secrets/spellings.ts'
import { lookUpAgain } from '../../plan/sources/helm/render/inputs.ts'
import type { SecretSources } from '../../state/secret-sources.ts'
import type { Session } from '../../state/session/session.ts'
import { codeOf } from '../../util/errors.ts'
import { flagsIn } from '../helm/flags.ts'
import type { Revision } from '../helm/records.ts'
import type { HelmCall } from '../helm/wrapper/server.ts'

// helmfile decrypts `secrets:` and resolves vals references before it calls Helm, and keeps no note of which they were.
// But the files that it read them from still name their keys.

/** Where a release's values come from. Files are named from the folder of its helmfile. */
export interface ValueSources {
  plainFiles: string[]
  secretFiles: string[]
  /** Its inline values and `set` entries, with their references unresolved. */
  inline: unknown[]
  stateValues: unknown
}

/** `anonymous` is the path with a star for the name of each list item. */
type Leaf = [path: string[], text: string, anonymous: string[]]

const KEY = String.raw`\b([\w./-]{1,99})["']?:(?=[\s"'{[])`
const COMMENT = /(?<=^|\s)#(?: .*)?$/gm
const VARIABLE = /\$(\w{1,99}) ?:?=[^}]{0,999}?(?:fetchSecretValue|expandSecretRefs)/g
const REFERENCE = String.raw`ref\+|fetchSecretValue|expandSecretRefs`
const ANY_VALUE = String.raw`(?<=: |:"|- )\S`

/** Adds the secret values that this call of Helm is given. Gives their places, where the release's record has the old ones. */
export async function addSecretValues(
  secrets: Secrets,
  sources: ValueSources,
  { args, cwd }: Pick<HelmCall, 'args' | 'cwd'>,
): Promise<Places> {
  const [plain = [], encrypted = []] = await Promise.all(
    [sources.plainFiles, sources.secretFiles].map((files) => readAll(cwd, files)),
  )
  const keys = secretKeys(plain, encrypted, sources)
  if (keys.size === 0) return ''
  const given = await valuesGiven(args, cwd)
  // With `ref+echo://`, the secret stands in its reference.
  const inClear = plain.map((text) => text.replace(/ref\+\S+/g, ''))
  const isSecret = (leaf: Leaf): boolean =>
    leaf[0].some((key) => keys.has(key)) &&
    !leaf[1].includes('ref+') &&
    !inClear.some((it) => standsIn(it, leaf))
  const found = new Set([...given, ...leavesOf(sources.stateValues)].filter(isSecret))
  for (const leaf of found) addLeaf(secrets, leaf)
  const isMasked = (text: string): boolean => secrets.maskField(text, '') !== text
  // An item's name may be the secret, which its digest would let anybody guess.
  return placesAt(
    given
      .filter((leaf) => found.has(leaf) || secrets.mask(leaf[1]) !== leaf[1])
      .map(([path, , anonymous]) =>
        path.some((step, index) => step !== anonymous[index] && isMasked(step)) ? anonymous : path,
      ),
  )
}

/** Adds the secrets of a release's stored revisions, by where the ledger or the helmfile says that it has had any. */
export async function addRecordedSecrets(
  { kube, secrets }: Pick<Session, 'kube' | 'secrets'>,
  { places, lookups = [] }: SecretSources = { places: '' },
  revisions: (Revision | undefined)[],
): Promise<void> {
  const isSecret = placeTest(places)
  for (const revision of places ? revisions : [])
    for (const leaf of leavesOf((await revision?.content())?.values))
      if (isSecret(leaf[0]) || isSecret(leaf[2])) addLeaf(secrets, leaf)
  await lookUpAgain(kube, secrets, lookups)
}

/** The `value` of an item is known by that item's name. */
function addLeaf(secrets: Secrets, [path, text]: Leaf): void {
  secrets.add(text, { name: path.findLast((key) => key !== 'value') })
}

/** A short value may stand anywhere by chance, so it counts only after its own key. */
function standsIn(file: string, [path, text]: Leaf): boolean {
  if (text.length >= SHORTEST_SECRET) return file.includes(text)
  const unquoted = `${file.replace(/["']/g, '').replace(/[\s,}]+/g, ' ')} `
  return unquoted.includes(`${path.at(-1)}: ${text} `)
}

/** The names of the keys that hold a reference, a state value that is one, or anything in an encrypted file. */
export function secretKeys(
  plain: string[],
  encrypted: string[],
  { inline, stateValues }: Pick<ValueSources, 'inline' | 'stateValues'>,
): Set<string> {
  const references = (values: unknown): string[] =>
    leavesOf(values).flatMap(([path, text]) => (text.includes('ref+') ? path.slice(-1) : []))
  const ofState = references(stateValues)
  const marksIn = (text: string): string[] => [
    REFERENCE,
    // As in `.Values.key`, or `get "key"`.
    ...ofState.filter((key) => /^[\w-]+$/.test(key)).map((key) => `[."]${key}\\b(?!"?:)`),
    ...[...text.matchAll(VARIABLE)].map(([, name]) => `\\$${name}\\b`),
  ]
  return new Set([
    ...ofState,
    ...references(inline),
    ...plain.flatMap((text) => references(valuesIn(text))),
    ...plain.flatMap((text) => keysBefore(marksIn(text).join('|'), text)),
    ...encrypted.flatMap((text) => keysBefore(ANY_VALUE, text.replace(/^\s*"?sops"?:[\s\S]*/m, ''))),
  ])
}

/** By the text, since a template is no YAML yet. */
function keysBefore(mark: string, text: string): string[] {
  let latest: string[] = []
  return [...text.replace(COMMENT, '').matchAll(new RegExp(`${KEY}|${mark}`, 'g'))].flatMap(([, key]) => {
    if (key === undefined) return latest
    latest = [key]
    return []
  })
}

/** Nothing for a template that is no YAML even without its actions. */
function valuesIn(text: string): unknown {
  if (!text.includes('ref+')) return []
  try {
    return loadAll(text.replace(/\{\{.{0,999}?\}\}/g, ''), null, { json: true })
  } catch {
    return []
  }
}

async function valuesGiven(args: string[], cwd: string): Promise<Leaf[]> {
  const after = (wanted: RegExp): string[] =>
    flagsIn(args).flatMap(({ name, value }) => (wanted.test(name) && value ? value : []))
  const settings = after(/^--set(-string)?$/).flatMap((setting): Leaf[] => {
    const [name = '', ...value] = setting.split('=')
    const path = name.split(/[.[\]]+/).filter((key) => /\D/.test(key))
    const text = value.join('=')
    const items = /^\{(.*)\}$/s.exec(text)?.[1]?.split(/(?<!\\),/) ?? [text]
    return items.map((item) => [path, item.replace(/\\(.)/g, '$1'), path])
  })
  const files = await readAll(cwd, after(/^--values$/))
  return [...settings, ...files.flatMap((text) => leavesOf(loadAll(text, null, { json: true })))]
}

function leavesOf(value: unknown, path: string[] = [], anonymous = path): Leaf[] {
  // An item goes by its name, so that it is still found once others have moved.
  if (Array.isArray(value))
    return value.flatMap((item) =>
      isRecord(item) && item.name
        ? leavesOf(item, [...path, `${item.name}`], [...anonymous, '*'])
        : leavesOf(item, path, anonymous),
    )
  if (isRecord(value))
    return Object.entries(value).flatMap(([key, child]) =>
      leavesOf(child, [...path, key], [...anonymous, key]),
    )
  return value === null || value === undefined ? [] : [[path, String(value), anonymous]]
}

/** helmfile may pass over a missing file, and fetches one that is a URL. */
async function readAll(folder: string, files: string[]): Promise<string[]> {
  const read = (file: string): Promise<string> =>
    readFile(resolve(folder, file), 'utf8').catch((error: unknown) =>
      codeOf(error) === 'ENOENT' ? '' : Promise.reject(error),
    )
  const named = async (file: string): Promise<string[]> =>
    /[*?[]/.test(file) ? (await import('fast-glob')).default(file, { cwd: folder, dot: true }) : [file]
  return Promise.all((await Promise.all(files.map(named))).flat().map(read))
}
