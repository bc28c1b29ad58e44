import { existsSync, readFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { loadAll } from 'js-yaml'
import { parseArgv } from '../../../clients/helm/flags.ts'
import type { Revision } from '../../../clients/helm/records.ts'
import type { HelmCall } from '../../../clients/helm/wrapper/server.ts'
import type { ValueSources } from '../../../clients/helmfile/state.ts'
import { isRecord } from '../../../objects/object.ts'
import { SHORTEST_SECRET } from '../../../objects/secrets/encodings.ts'
import { digestPaths, type SecretPaths, secretPathTest } from '../../../objects/secrets/secret-paths.ts'
import type { Secrets } from '../../../objects/secrets/secrets.ts'
import type { SecretSources } from '../../../state/ledger/secret-sources.ts'
import type { Session } from '../../../state/session.ts'
import { repeatLookups } from './render/inputs.ts'

/** One value with its path. `anonymous` is the same path with a star in place of each list item's name. */
type Leaf = [path: string[], text: string, anonymous: string[]]

const KEY = String.raw`\b([\w./-]{1,99})["']?:(?=[\s"'{[])`
const COMMENT = /(?<=^|\s)#(?: .*)?$/gm
const VARIABLE = /\$(\w{1,99}) ?:?=[^}]{0,999}?(?:fetchSecretValue|expandSecretRefs)/g
const REFERENCE = String.raw`ref\+|fetchSecretValue|expandSecretRefs`
const ANY_VALUE = String.raw`(?<=: |:"|- )\S`

/**
 * Registers the secret values that this Helm call is given, or among the `stored` values of a release that Helm is not
 * called for. Returns their paths, at which older revisions have the old secrets.
 */
export async function addSecretValues(
  secrets: Secrets,
  sources: ValueSources,
  { args, cwd, stored }: Pick<HelmCall, 'args' | 'cwd'> & { stored?: unknown },
): Promise<SecretPaths> {
  const [plain = [], encrypted = []] = await Promise.all(
    [sources.plainFiles, sources.secretFiles].map((files) => readValuesFiles(cwd, files)),
  )
  const keys = secretValueKeys(plain, encrypted, sources)
  if (keys.size === 0) return ''
  const given = [...(await readGivenValues(args, cwd)), ...leavesOf(stored)]
  // Remove references first, since `ref+echo://` spells out its secret, which would then seem to be public.
  const inClear = plain.map((text) => text.replace(/ref\+\S+/g, ''))
  const isSecret = (leaf: Leaf): boolean =>
    leaf[0].some((key) => keys.has(key)) &&
    !leaf[1].includes('ref+') &&
    !inClear.some((it) => isWrittenIn(it, leaf))
  const found = new Set([...given, ...leavesOf(sources.stateValues)].filter(isSecret))
  for (const leaf of found) addLeaf(secrets, leaf)
  const isMasked = (text: string): boolean => secrets.maskField(text, '') !== text
  // A list item's name may itself be the secret, and a digest of its path would let anybody test a guess.
  return digestPaths(
    given
      .filter((leaf) => found.has(leaf) || secrets.mask(leaf[1]) !== leaf[1])
      .map(([path, , anonymous]) =>
        path.some((step, index) => step !== anonymous[index] && isMasked(step)) ? anonymous : path,
      ),
  )
}

/**
 * Registers the secrets in a release's stored revisions, at the value paths where the ledger or the helmfile says that
 * secrets have been.
 */
export async function addRecordedSecrets(
  { kube, secrets }: Pick<Session, 'kube' | 'secrets'>,
  { places, lookups = [] }: SecretSources = { places: '' },
  revisions: (Revision | undefined)[],
): Promise<void> {
  const isSecret = secretPathTest(places)
  for (const revision of places ? revisions : [])
    for (const leaf of leavesOf((await revision?.content())?.values))
      if (isSecret(leaf[0]) || isSecret(leaf[2])) addLeaf(secrets, leaf)
  await repeatLookups(kube, secrets, lookups)
}

/** Registers a value under its key. For a `name` and `value` pair, that is the item's name. */
function addLeaf(secrets: Secrets, [path, text]: Leaf): void {
  secrets.add(text, { name: path.findLast((key) => key !== 'value') })
}

/**
 * Whether the value is written out in this file. A short value may occur by chance, so it counts only after its own
 * key.
 */
function isWrittenIn(file: string, [path, text]: Leaf): boolean {
  if (text.length >= SHORTEST_SECRET) return file.includes(text)
  const unquoted = `${file.replace(/["']/g, '').replace(/[\s,}]+/g, ' ')} `
  return unquoted.includes(`${path.at(-1)}: ${text} `)
}

/**
 * Names the keys of Helm values that may be secret: those whose value is a `ref+` URL of vals, directly or through a
 * helmfile value, and all those in an encrypted file.
 */
export function secretValueKeys(
  plain: string[],
  encrypted: string[],
  { inline, stateValues }: Pick<ValueSources, 'inline' | 'stateValues'>,
): Set<string> {
  const references = (values: unknown): string[] =>
    leavesOf(values).flatMap(([path, text]) => (text.includes('ref+') ? path.slice(-1) : []))
  const ofState = references(stateValues)
  const marksIn = (text: string): string[] => [
    REFERENCE,
    // A template may use a secret state value as `.Values.key`, or as `get "key"`.
    ...ofState.filter((key) => /^[\w-]+$/.test(key)).map((key) => `[."]${key}\\b(?!"?:)`),
    ...[...text.matchAll(VARIABLE)].map(([, name]) => `\\$${name}\\b`),
  ]
  return new Set([
    ...ofState,
    ...references(inline),
    ...plain.flatMap((text) => references(parseValuesTemplate(text))),
    ...plain.flatMap((text) => keysBefore(marksIn(text).join('|'), text)),
    ...encrypted.flatMap((text) => keysBefore(ANY_VALUE, text.replace(/^\s*"?sops"?:[\s\S]*/m, ''))),
  ])
}

/**
 * Returns the YAML key that precedes each match of `mark`. It searches the text, since a template is not valid YAML
 * yet.
 */
function keysBefore(mark: string, text: string): string[] {
  let latest: string[] = []
  return [...text.replace(COMMENT, '').matchAll(new RegExp(`${KEY}|${mark}`, 'g'))].flatMap(([, key]) => {
    if (key === undefined) return latest
    latest = [key]
    return []
  })
}

/**
 * Parses a values template with its `{{ }}` actions removed. It returns an empty list if that is still not valid YAML.
 */
function parseValuesTemplate(text: string): unknown {
  if (!text.includes('ref+')) return []
  try {
    return loadAll(text.replace(/\{\{.{0,999}?\}\}/g, ''), null, { json: true })
  } catch {
    return []
  }
}

async function readGivenValues(args: string[], cwd: string): Promise<Leaf[]> {
  const after = (wanted: RegExp): string[] =>
    parseArgv(args).flatMap(({ name, value }) => (wanted.test(name) && value ? value : []))
  const settings = after(/^--set(-string)?$/).flatMap((setting): Leaf[] => {
    const [name = '', ...value] = setting.split('=')
    const path = name.split(/[.[\]]+/).filter((key) => /\D/.test(key))
    const text = value.join('=')
    const items = /^\{(.*)\}$/s.exec(text)?.[1]?.split(/(?<!\\),/) ?? [text]
    return items.map((item) => [path, item.replace(/\\(.)/g, '$1'), path])
  })
  const files = await readValuesFiles(cwd, after(/^--values$/))
  return [...settings, ...files.flatMap((text) => leavesOf(loadAll(text, null, { json: true })))]
}

function leavesOf(value: unknown, path: string[] = [], anonymous = path): Leaf[] {
  // A list item is addressed by its name, so that it is still found after the list is reordered.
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

/** Reads values files and globs. A missing file is read as empty, since helmfile may skip it, or fetch it as a URL. */
async function readValuesFiles(folder: string, files: string[]): Promise<string[]> {
  const read = (path: string): string => (existsSync(path) ? readFileSync(path, 'utf8') : '')
  const named = async (file: string): Promise<string[]> =>
    /[*?[]/.test(file) ? (await import('fast-glob')).default(file, { cwd: folder, dot: true }) : [file]
  return (await Promise.all(files.map(named))).flat().map((file) => read(resolve(folder, file)))
}
