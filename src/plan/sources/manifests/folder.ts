import { readFile } from 'node:fs/promises'
import { basename, dirname, join, relative, resolve } from 'node:path'
import { legacyHookDecode } from '@exodus/bytes/encoding.js'
import glob from 'fast-glob'
import { KUSTOMIZATION_FILE, type Kustomization, parseKustomization } from './kustomization.ts'

/** The files of a folder, sorted by what they are for. */
export interface FolderContents {
  /** The files that are applied as they are, rather than through kustomize or Helm. */
  files: string[]
  skipped: number
  kustomizations: Kustomization[]
}

/** How `check` walks a repository. */
export interface WalkOptions {
  /** The patterns of --exclude, or undefined for a command that has no such flag. */
  exclude?: string[]
  /** Whether kustomizations are built. Their resources are then checked in the output, and not as files. */
  kustomize: boolean
}

export const NEVER_WALKED = ['**/.git/**', '**/node_modules/**']

export async function filesBelow(folder: string, ignore: string[] = []): Promise<string[]> {
  // As with `kubectl -R`, a link to a file is read and a link to a folder is not followed.
  const entries = await glob(['**/*.{yaml,yml,json}', '**/Kustomization'], {
    cwd: folder,
    ignore: [...NEVER_WALKED, ...ignore],
    dot: true,
    caseSensitiveMatch: false,
    followSymbolicLinks: false,
    onlyFiles: false,
    objectMode: true,
  })
  return entries
    .filter(({ dirent }) => dirent.isFile() || dirent.isSymbolicLink())
    .map(({ path }) => join(folder, path))
    .sort()
}

export async function classifyFolder(
  folder: string,
  { exclude = [], kustomize }: WalkOptions,
): Promise<FolderContents> {
  const all = await filesBelow(folder)
  const ignore = exclude.flatMap((pattern) => excludeGlobs(pattern, folder))
  const included = new Set(ignore.length > 0 ? await filesBelow(folder, ignore) : all)
  const kustomizations: Kustomization[] = []
  for (const file of all.filter((it) => KUSTOMIZATION_FILE.test(it)))
    kustomizations.push(parseKustomization(legacyHookDecode(await readFile(file)), file))

  const resources = new Set(kustomizations.flatMap((it) => it.resources))
  const inputs = new Set(kustomizations.flatMap((it) => it.inputs))
  const templates = all
    .filter((file) => basename(file) === 'Chart.yaml')
    .map((file) => join(dirname(file), 'templates/'))
  const isApplied = (file: string): boolean =>
    resources.has(resolve(file))
      ? !kustomize
      : !inputs.has(resolve(file)) && !templates.some((prefix) => file.startsWith(prefix))
  const files = [...included].filter(isApplied)
  return {
    files,
    skipped: all.length - files.length,
    kustomizations: kustomizations.map((it) => ({ ...it, isExcluded: !included.has(it.file) })),
  }
}

/**
 * Turns an --exclude pattern into globs. It is relative to the walked folder or the current one, and matches at any
 * depth if it has no slash.
 */
function excludeGlobs(pattern: string, folder: string): string[] {
  const bare = pattern.replace(/\/+$/, '')
  return bare.includes('/') ? [join(bare), relative(folder, bare) || '**'] : [`**/${bare}`]
}
