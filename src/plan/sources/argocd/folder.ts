import { join } from 'node:path'
import glob from 'fast-glob'
import { matchesGlob } from '../../../clients/argocd/glob.ts'
import { type LocatedManifest, type ManifestSet, parseManifests } from '../../../objects/manifests/parse.ts'
import { NotFollowed } from './not-followed.ts'
import type { SourceSpec } from './spec.ts'
import { textOf } from './tree.ts'

const SKIP_MARKER = '+argocd:skip-file-rendering'

/** The plain manifests of a source's folder, chosen as Argo CD chooses them. */
export async function readFolder(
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
  // In the order of a walk, in which a folder comes before its longer namesakes.
  const inOrder = names
    .map((name) => name.replaceAll('/', '\0'))
    .sort()
    .map((name) => name.replaceAll('\0', '/'))
  for (const name of inOrder) {
    if ((exclude && matchesGlob(exclude, name)) || (include && !matchesGlob(include, name))) continue
    const text = await textOf(join(folder, name))
    if (text === undefined || text.includes(SKIP_MARKER)) continue
    if (name.endsWith('.jsonnet')) throw new NotFollowed(`${join(path, name)} is Jsonnet`)
    const set = parseManifests(text, join(path, name))
    // Argo CD passes over a YAML file that it cannot read, unless that looks like a manifest.
    const isMeant =
      name.endsWith('.json') || ['apiVersion:', 'kind:', 'metadata:'].every((it) => text.includes(it))
    if (isMeant || set.problems.length === 0) manifests.push(...wholly(set))
  }
  return manifests
}

/** Without `lineOf`, which would keep the parser's whole tree alive. */
export function wholly({ manifests, problems: [problem] }: ManifestSet): LocatedManifest[] {
  if (problem)
    throw new NotFollowed(`line ${problem.line} of ${problem.file} cannot be read`, problem.message)
  return manifests.map(({ lineOf, ...located }) => ({ ...located, file: located.template ?? located.file }))
}
