import { join } from 'node:path'
import { type GitOptions, runGit } from '../../clients/git.ts'
import { ShipstepError } from '../../util/errors.ts'
import { withPrivateFolder } from '../../util/temporary.ts'

/**
 * Calls `use` with a copy of the current folder as it was at a Git revision. The working tree and the index are not
 * touched.
 */
export async function withCheckoutOf<T>(
  ref: string,
  options: GitOptions,
  use: (folder: string) => Promise<T>,
): Promise<T> {
  const place = await runGit(
    '.',
    ['rev-parse', '--show-toplevel', '--is-shallow-repository', '--show-prefix'],
    options,
  )
  if (place.exitCode !== 0)
    throw new ShipstepError(
      `--against-ref needs git, and a Git repository: ${place.stderr}`,
      'Run it in one, or use --against.',
    )
  const [root = '', isShallow, prefix = ''] = place.stdout.split('\n')

  const commit = await runGit(
    '.',
    ['rev-parse', '--verify', '--quiet', '--end-of-options', `${ref}^{commit}`],
    options,
  )
  if (commit.exitCode !== 0)
    throw new ShipstepError(
      `Git has no commit ${JSON.stringify(ref)}`,
      isShallow === 'true'
        ? 'This clone is shallow. Fetch that branch with `git fetch origin BRANCH` and name FETCH_HEAD, or clone in full (`fetch-depth: 0`).'
        : 'Check its spelling, or fetch it.',
    )

  return withPrivateFolder('checkout', async (folder) => {
    const withOwnIndex = async (...args: string[]): Promise<void> => {
      const env = { ...options.env, GIT_INDEX_FILE: join(folder, 'index') }
      const { exitCode, stderr } = await runGit(root, args, { ...options, env })
      if (exitCode !== 0)
        throw new ShipstepError(
          `Git cannot check out ${ref}: ${stderr}`,
          'Check it out yourself, and use --against.',
        )
    }
    await withOwnIndex('read-tree', commit.stdout)
    await withOwnIndex('checkout-index', '--all', `--prefix=${join(folder, 'tree/')}`)
    return use(join(folder, 'tree', prefix))
  })
}
