import { join } from 'node:path'
import glob from 'fast-glob'
import { matchesGlob } from '../../../../clients/argocd/glob.ts'
import {
  type LocatedManifest,
  type ManifestSet,
  parseManifests,
} from '../../../../objects/manifests/parse.ts'
import { NotFollowed } from '../not-followed.ts'
import type { SourceSpec } from '../spec.ts'
import { readTextFile } from './tree.ts'

const SKIP_MARKER = '+argocd:skip-file-rendering'

/** The plain manifests of a source's folder, chosen as Argo CD chooses them. */
export async function readDirectorySource(
  folder: string,
  { path = '', directory }: SourceSpec,
): Promise<LocatedManifest[]> {
  const { recurse, include, exclude } = directory ?? {}
  const names = await glob(`${recurse ? '**/' : ''}*.{yaml,yml,json,jsonnet}`, {
    cwd: folder,
    dot: true,
    onlyFiles: false,
    followSymbolicLinks: false,
  })
  const manifests: LocatedManifest[] = []
  // Sort as a directory walk does, in which `a/b.yaml` comes before `a-b.yaml`.
  const inOrder = names
    .map((name) => name.replaceAll('/', '\0'))
    .sort()
    .map((name) => name.replaceAll('\0', '/'))
  for (const name of inOrder) {
    const isSelected = !(exclude && matchesGlob(exclude, name)) && (!include || matchesGlob(include, name))
    if (isSelected)
      manifests.push(...parseSourceFile(await readTextFile(join(folder, name)), join(path, name)))
  }
  return manifests
}

function parseSourceFile(text: string | undefined, file: string): LocatedManifest[] {
  if (text === undefined || text.includes(SKIP_MARKER)) return []
  if (file.endsWith('.jsonnet')) throw new NotFollowed(`${file} is Jsonnet`)
  const set = parseManifests(text, file)
  // Argo CD skips a YAML file that it cannot parse, unless that looks like a manifest.
  const looksLikeManifest =
    file.endsWith('.json') || ['apiVersion:', 'kind:', 'metadata:'].every((it) => text.includes(it))
  return looksLikeManifest || set.problems.length === 0 ? manifestsOrThrow(set) : []
}

/**
 * Returns all the manifests of a file, or throws at its first problem. `lineOf` is dropped, since it keeps the
 * parser's whole tree alive.
 */
export function manifestsOrThrow({ manifests, problems: [problem] }: ManifestSet): LocatedManifest[] {
  if (problem)
    throw new NotFollowed(`line ${problem.line} of ${problem.file} cannot be read`, problem.message)
  return manifests.map(({ lineOf, ...located }) => ({ ...located, file: located.template ?? located.file }))
}
