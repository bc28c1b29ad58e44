import { mkdir, mkdtemp } from 'node:fs/promises'
import { devNull } from 'node:os'
import { join, resolve } from 'node:path'
import { runGit } from '../../../../clients/git.ts'
import type { Session } from '../../../../state/session.ts'
import type { ChildResult } from '../../../../util/child.ts'
import { cached, lazy } from '../../../../util/lazy.ts'
import { shellCommand } from '../../../../util/text.ts'
import { extractError, NotFollowed, withoutLogins } from '../not-followed.ts'
import { assertNoLinkLeadsOut, type MissingPath, Tree } from './tree.ts'

interface Clone {
  folder: string
  /** The names of the clone's remotes that point to the repository. */
  remotes: string[]
  isCurrent: boolean
}

interface Checkout {
  root: string
  gaps: MissingPath[]
}

// Forbids every transport, since a partial clone would otherwise fetch what it lacks, and so be changed.
const OFFLINE = ['-c', 'protocol.allow=never']
// Git's modes of an entry.
const [LINK, SUBMODULE] = ['120000', '160000']
const IS_RANGE = /^[~^<>=]|\*|\.x$/
// The branches that a pull request is for, in GitHub Actions and GitLab CI.
const TARGET_BRANCH_VARIABLES = ['GITHUB_BASE_REF', 'CI_MERGE_REQUEST_TARGET_BRANCH_NAME']

/** The user's clones of Git repositories. They are only read, and nothing is fetched. */
export class Clones {
  readonly #session: Session
  readonly #scratch: () => Promise<string>
  readonly #isBeforePush: boolean
  readonly #checkouts = new Map<string, Promise<Checkout>>()
  readonly #current = lazy(() => this.#readRemotes('.'))

  /**
   * With `isBeforePush`, a branch resolves to what it will be once the clone's commits are pushed or merged, and not
   * to what was fetched.
   */
  constructor(session: Session, scratch: () => Promise<string>, { isBeforePush }: { isBeforePush: boolean }) {
    this.#session = session
    this.#scratch = scratch
    this.#isBeforePush = isBeforePush
  }

  async checkOut(url: string, revision: string): Promise<Tree> {
    const clone = await this.#findClone(url)
    const commit = await this.#resolveRevision(clone, revision)
    if (!commit && IS_RANGE.test(revision))
      throw new NotFollowed(`its revision, ${revision}, is a range`, 'Name one tag.')
    if (!commit)
      throw new NotFollowed(
        `the clone of ${withoutLogins(url)} in ${clone.folder} has no revision ${revision}`,
        'Fetch it. In CI, clone with the whole history (`fetch-depth: 0`).',
      )
    const { root, gaps } = await cached(this.#checkouts, commit, () => this.#checkOutPrivately(clone, commit))
    return new Tree(root, commit, gaps)
  }

  /** Lists the uncommitted or unpushed edits in the current checkout, among the files that a render has used. */
  async unseenEdits(url: string, revision: string, { root, used }: Tree): Promise<string[]> {
    const clone = await this.#findClone(url)
    if (!this.#isBeforePush || !clone.isCurrent || !(await this.#isBranch(clone, revision))) return []
    const top = (await this.#git(clone.folder, ['rev-parse', '--show-toplevel'])).stdout
    // Use the private copy's index, since Git would otherwise refresh the clone's own.
    const index = { GIT_INDEX_FILE: join(root, '../git/index') }
    const args = ['--literal-pathspecs', 'diff', '--name-only', '--no-ext-diff', '--', ...used]
    return used.size > 0 ? linesOf(await this.#git(top, args, index)) : []
  }

  async #findClone(url: string): Promise<Clone> {
    const named = this.#session.clones.findLast((it) => normalizeGitUrl(it.url) === normalizeGitUrl(url))
    const remotes = (await (named ? this.#readRemotes(named.folder) : this.#current()))
      .filter((it) => normalizeGitUrl(it.url) === normalizeGitUrl(url))
      .map(({ name }) => name)
    if (named) return { folder: named.folder, remotes, isCurrent: resolve(named.folder) === resolve() }
    if (remotes.length > 0) return { folder: resolve(), remotes, isCurrent: true }
    throw new NotFollowed(
      `no clone of ${withoutLogins(url)} was given`,
      `Clone it, and pass ${shellCommand(['--repo', `${withoutLogins(url)}=DIR`])}.`,
    )
  }

  async #readRemotes(folder: string): Promise<{ name: string; url: string }[]> {
    const lines = linesOf(await this.#git(folder, ['config', '--get-regexp', String.raw`^remote\..*\.url$`]))
    return lines.map((line) => {
      const [, name = '', url = ''] = /^remote\.(.*?)\.url (.*)$/.exec(line) ?? []
      return { name, url }
    })
  }

  async #resolveRevision(clone: Clone, revision: string): Promise<string | undefined> {
    const branch = branchNameOf(revision)
    const { env } = this.#session
    if (this.#isBeforePush && clone.isCurrent && TARGET_BRANCH_VARIABLES.some((it) => env[it] === branch))
      return this.#resolveRef(clone, ['HEAD'])

    const fetched = await this.#resolveRef(
      clone,
      clone.remotes.map((remote) => `refs/remotes/${remote}/${branch}`),
    )
    const local = await this.#resolveRef(clone, [branch === 'HEAD' ? branch : `refs/heads/${branch}`])
    const precedes = async (one: string, other: string): Promise<boolean> =>
      (await this.#git(clone.folder, ['merge-base', '--is-ancestor', one, other])).exitCode === 0
    if (fetched && local) {
      if (!this.#isBeforePush) return fetched
      // The checked-out commit is the proposed change, even if others have pushed since it branched off.
      const isProposal =
        branch === 'HEAD' ? !(await precedes(local, fetched)) : await precedes(fetched, local)
      return isProposal ? local : fetched
    }
    const [remote] = clone.remotes
    if (branch === 'HEAD' && remote && !fetched && !this.#isBeforePush)
      throw new NotFollowed(
        `the clone in ${clone.folder} does not know which branch its remote's HEAD is`,
        `Run ${shellCommand(['git', '-C', clone.folder, 'remote', 'set-head', remote, '--auto'])} after the fetch.`,
      )
    const isPlain = /^([\da-f]{7,}|refs\/.*)$/i.test(revision)
    return (
      fetched ?? local ?? this.#resolveRef(clone, [`refs/tags/${revision}`, ...(isPlain ? [revision] : [])])
    )
  }

  async #isBranch(clone: Clone, revision: string): Promise<boolean> {
    const branch = branchNameOf(revision)
    const places = ['refs/heads', ...clone.remotes.map((remote) => `refs/remotes/${remote}`)]
    return (
      revision === 'HEAD' ||
      (await this.#resolveRef(
        clone,
        places.map((it) => `${it}/${branch}`),
      )) !== undefined
    )
  }

  /**
   * Resolves the first of these refs that exists to its commit. Expressions such as `main~1` are skipped, since Argo
   * CD does not take them.
   */
  async #resolveRef({ folder }: Clone, names: string[]): Promise<string | undefined> {
    for (const name of names.filter((it) => !/[~^:]|@\{|\.\./.test(it))) {
      const result = await this.#git(folder, ['rev-parse', '--verify', '--quiet', `${name}^{commit}`])
      if (result.exitCode === 0) return result.stdout
      if (result.exitCode !== 1)
        throw new NotFollowed(`Git cannot read ${folder}: ${extractError(result.stderr)}`, 'Check --repo.')
    }
    return undefined
  }

  /**
   * Checks a commit out through a private repository that borrows the clone's objects. So none of the user's Git
   * filters runs, as in Argo CD.
   */
  async #checkOutPrivately({ folder }: Clone, commit: string): Promise<Checkout> {
    const place = await mkdtemp(join(await this.#scratch(), 'git-'))
    const root = join(place, 'tree')
    await mkdir(root)
    const objects = await this.#git(folder, ['rev-parse', '--git-path', 'objects'])
    const apart = {
      GIT_DIR: join(place, 'git'),
      GIT_WORK_TREE: root,
      GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(resolve(folder, objects.stdout)),
      GIT_CONFIG_GLOBAL: devNull,
      GIT_CONFIG_NOSYSTEM: '1',
    }
    const run = async (...args: string[]): Promise<string> => {
      const { exitCode, stdout, stderr } = await this.#git(root, args, apart)
      if (exitCode === 0) return stdout
      throw new NotFollowed(
        `Git cannot check out ${commit} from ${folder}: ${extractError(stderr)}`,
        'Check the clone with `git fsck`.',
      )
    }
    await run('init', '--quiet', '--template=')
    await run('read-tree', commit)
    // A failure is ignored here: the files that could not be written are listed below, and a source may not need them.
    await this.#git(root, ['checkout-index', '--all'], apart)
    const lacking = (await run('ls-files', '--deleted', '-z')).split('\0').filter(Boolean)
    const entries = (await run('ls-files', '--stage', '-z')).split('\0')
    const withMode = (mode: string): string[] =>
      entries.filter((it) => it.startsWith(mode)).map((it) => it.slice(it.indexOf('\t') + 1))
    await assertNoLinkLeadsOut(root, withMode(LINK))
    const gaps = [
      ...lacking.map((path) => ({ path, isSubmodule: false })),
      ...withMode(SUBMODULE).map((path) => ({ path, isSubmodule: true })),
    ]
    return { root, gaps }
  }

  #git(folder: string, args: string[], variables: NodeJS.ProcessEnv = {}): Promise<ChildResult> {
    const { env, signal } = this.#session
    // Drop these variables, since inside a Git hook they point to the repository that called it.
    const own = Object.entries(env).filter(
      ([name]) => !/^GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_|COMMON_DIR)/.test(name),
    )
    return runGit(folder, [...OFFLINE, ...args], {
      env: { ...Object.fromEntries(own), ...variables },
      signal: signal(),
    })
  }
}

function linesOf({ stdout }: ChildResult): string[] {
  return stdout.split('\n').filter(Boolean)
}

/** Argo CD takes both `main` and `refs/heads/main` for a branch. */
function branchNameOf(revision: string): string {
  return revision.replace(/^refs\/heads\//, '')
}

/** Normalizes a Git URL, so that the HTTPS and SSH addresses of one repository are equal. */
export function normalizeGitUrl(url: string): string {
  return url
    .trim()
    .toLowerCase()
    .replace(/^([a-z+]+:\/\/)(?:[^/]*@)?([^/:]*)(?::(?:22|443)(?=\/))?/, '$2')
    .replace(/^[^/@]*@([^/:]*):\/?/, '$1/')
    .replace(/\/*(\.git)?\/*$/, '')
}
