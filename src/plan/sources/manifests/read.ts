import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import { basename, join, resolve } from 'node:path'
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js'
import { MAX_FILE_BYTES } from '../../../objects/manifests/limits.ts'
import { holdsOtherData, type ManifestSet, parseManifests } from '../../../objects/manifests/parse.ts'
import { errorCode, errorMessage, ShipstepError } from '../../../util/errors.ts'
import type { WalkOptions } from './folder.ts'

export const STDIN = '<stdin>'

const EMPTY_SET: ManifestSet = { manifests: [], skipped: 0, problems: [] }
const ADVICE: Record<string, string> = {
  ENOENT: 'There is no such file or folder. Check the path.',
  EACCES: 'It, or a folder in it, may not be read. Check the permissions.',
}

type Walk = WalkOptions & { signal?: AbortSignal }

/** The absolute paths of the files that the user named, and of those that have been read. */
interface FileTracker {
  named: Set<string>
  seen: Set<string>
}

/**
 * Reads manifests from files, from folders recursively, and from stdin for `-`. No file is read twice. With `walk`, a
 * folder's chart templates and kustomize inputs are left out.
 */
export async function readManifests(
  paths: string[],
  stdin?: NodeJS.ReadableStream,
  walk?: Walk,
): Promise<ManifestSet> {
  const sets: ManifestSet[] = []
  const files: FileTracker = { named: new Set(paths.map((path) => resolve(path))), seen: new Set() }
  const readPath = async (path: string): Promise<ManifestSet[]> => {
    if (path === '-') return [(await readStream(stdin ?? process.stdin, STDIN)).set]
    if ((await stat(path)).isDirectory()) return readFolder(path, files, walk)
    return markSeen(files, path) ? [(await readStream(createReadStream(path), path)).set] : []
  }
  for (const path of paths) {
    try {
      sets.push(...(await readPath(path)))
    } catch (error) {
      if (error instanceof ShipstepError || walk?.signal?.aborted) throw error
      sets.push(unreadable(path, error))
    }
  }
  return {
    manifests: sets.flatMap(({ manifests }) => manifests),
    skipped: sets.reduce((total, { skipped }) => total + skipped, 0),
    problems: sets.flatMap(({ problems }) => problems),
  }
}

/** Marks the file as read, and returns false if it had been read before. */
function markSeen({ seen }: FileTracker, file: string): boolean {
  if (seen.has(resolve(file))) return false
  seen.add(resolve(file))
  return true
}

async function readFolder(
  folder: string,
  tracker: FileTracker,
  walk: Walk | undefined,
): Promise<ManifestSet[]> {
  const { filesBelow, classifyFolder } = await import('./folder.ts')
  const { files, skipped, kustomizations } = walk
    ? await classifyFolder(folder, walk)
    : { files: await filesBelow(folder), skipped: 0, kustomizations: [] }
  const sets: ManifestSet[] = [{ ...EMPTY_SET, skipped }]

  const readOne = async (file: string): Promise<ManifestSet> => {
    const { set, text } = await readStream(createReadStream(file), file)
    if (tracker.named.has(resolve(file))) return set
    const isForeign = holdsOtherData(set) || (walk && text !== undefined && isOtherToolsFile(text, set))
    if (isForeign) return { ...EMPTY_SET, skipped: 1 }
    // `kubectl apply -f FOLDER` applies the files that lie directly in the folder together.
    const isAppliedWithFolder = join(folder, basename(file)) === file && kustomizations.length === 0
    return asFolderMember(set, isAppliedWithFolder ? folder : file, Boolean(walk?.exclude))
  }
  for (const file of files.filter((it) => markSeen(tracker, it))) sets.push(await readOne(file))

  if (!walk?.kustomize) return sets
  const { rootKustomizations, buildKustomization } = await import('./kustomization.ts')
  for (const { file } of rootKustomizations(kustomizations))
    sets.push(await buildKustomization(file, walk.signal))
  return sets
}

function asFolderMember(
  { manifests, problems }: ManifestSet,
  appliedWith: string,
  mayExclude: boolean,
): ManifestSet {
  const offer = mayExclude ? ' If the file is not meant to be applied, leave it out with --exclude.' : ''
  return {
    manifests: manifests.map((manifest) => ({ ...manifest, appliedWith })),
    skipped: 0,
    problems: problems.map((problem) => ({ ...problem, message: `${problem.message}${offer}` })),
  }
}

async function readStream(
  stream: NodeJS.ReadableStream,
  file: string,
): Promise<{ set: ManifestSet; text?: string }> {
  const chunks: Buffer[] = []
  let bytes = 0
  try {
    for await (const chunk of stream) {
      chunks.push(Buffer.from(chunk))
      bytes += Buffer.byteLength(chunk)
      if (bytes > MAX_FILE_BYTES) {
        return { set: refused(file, `It is larger than ${MAX_FILE_BYTES / 1024 ** 2} MiB. Split it.`) }
      }
    }
  } catch (error) {
    return { set: unreadable(file, error) }
  }
  const text = legacyHookDecode(Buffer.concat(chunks))
  return { set: parseManifests(text, file), text }
}

function unreadable(file: string, error: unknown): ManifestSet {
  return refused(file, ADVICE[errorCode(error) ?? ''] ?? `It cannot be read: ${errorMessage(error)}.`)
}

function refused(file: string, message: string): ManifestSet {
  return { manifests: [], skipped: 0, problems: [{ file, message }] }
}

// The API groups of tools whose config files look like manifests, though no API server takes them.
const TOOL_GROUPS =
  /^(builtin$|(kustomize\.config\.k8s\.io|skaffold|kpt\.dev|kind\.x-k8s\.io|k3d\.io|eksctl\.io|backstage\.io|kubeadm\.k8s\.io|audit\.k8s\.io|\w+\.config\.k8s\.io)\/)/

/** Whether a file that was found in a folder is plainly not for Kubernetes, even if it does not parse. */
function isOtherToolsFile(text: string, { manifests, problems }: ManifestSet): boolean {
  const versions = [...text.matchAll(/^apiVersion: *["']?([\w./-]+)/gm)].map(([, version = '']) => version)
  // istioctl reads an IstioOperator that has no name.
  const isForIstioctl =
    problems.length > 0 && manifests.length === 0 && /^kind: *IstioOperator\s*$/m.test(text)
  if (isForIstioctl || (versions.length > 0 && versions.every((version) => TOOL_GROUPS.test(version))))
    return true
  const has = (key: string): boolean => new RegExp(`\\b${key}["']?\\s*:`).test(text)
  return manifests.length === 0 && !has('apiVersion') && !(has('kind') && has('metadata'))
}
