import { lstat, readFile, realpath } from 'node:fs/promises'
import { isAbsolute, join, relative } from 'node:path'
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js'
import { MAX_FILE_BYTES } from '../../../../objects/manifests/limits.ts'
import { errorCode } from '../../../../util/errors.ts'
import { NotFollowed } from '../not-followed.ts'

/** A path that Argo CD would have but this checkout lacks: a submodule, or a file missing from a partial clone. */
export interface MissingPath {
  path: string
  isSubmodule: boolean
}

/** A private copy of a repository at one revision, or of a chart. Nothing outside it is read. */
export class Tree {
  readonly root: string
  readonly revision: string
  /** The paths that have been resolved, relative to the root. */
  readonly used = new Set<string>()

  readonly #gaps: MissingPath[]

  constructor(root: string, revision: string, gaps: MissingPath[] = []) {
    this.#gaps = gaps
    this.root = root
    this.revision = revision
  }

  /** Resolves a path, and refuses one that leaves the tree. As in Argo CD, an absolute path starts at the root. */
  resolve(path: string, from = this.root): string {
    const full = join(isAbsolute(path) ? this.root : from, path)
    if (!isInside(this.root, full)) throw new NotFollowed(`the path ${path} leads out of its repository`)
    const gap = this.#gaps.find(
      (it) => isInside(full, join(this.root, it.path)) || isInside(join(this.root, it.path), full),
    )
    if (gap?.isSubmodule) throw new NotFollowed(`its source has the submodule ${gap.path}`)
    if (gap)
      throw new NotFollowed(
        `the clone lacks ${gap.path} at ${this.revision}`,
        'Use a clone that was made without --filter.',
      )
    this.used.add(relative(this.root, full) || '.')
    return full
  }
}

/** Refuses a symbolic link that points outside the repository, as Argo CD does. */
export async function assertNoLinkLeadsOut(root: string, links: string[]): Promise<void> {
  const realRoot = await realpath(root)
  for (const link of links) {
    const target = await unlessMissing(realpath(join(root, link)))
    if (target && !isInside(realRoot, target))
      throw new NotFollowed(`the link ${link} leads out of its repository`)
  }
}

/** Reads a text file, or returns undefined if there is none. */
export async function readTextFile(file: string): Promise<string | undefined> {
  const found = await unlessMissing(realpath(file).then((it) => lstat(it)))
  if (!found?.isFile()) return undefined
  if (found.size > MAX_FILE_BYTES)
    throw new NotFollowed(`one of its files is larger than ${MAX_FILE_BYTES / 1024 ** 2} MiB`)
  return legacyHookDecode(await readFile(file))
}

export function unlessMissing<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error: unknown) =>
    ['ENOENT', 'ENOTDIR', 'ELOOP', 'ENAMETOOLONG'].includes(errorCode(error) ?? '')
      ? undefined
      : Promise.reject(error),
  )
}

function isInside(root: string, path: string): boolean {
  return relative(root, path).split('/')[0] !== '..'
}
