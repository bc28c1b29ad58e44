import { join } from 'node:path'
import { execa } from 'execa'
import { ShipstepError } from '../../util/errors.ts'
import { withPrivateFolder } from '../../util/temporary.ts'

/** Gives `use` the current folder as it was at a Git revision. The working tree and the index stay as they are. */
export async function withCheckoutOf<T>(
  ref: string,
  env: NodeJS.ProcessEnv,
  use: (folder: string) => Promise<T>,
): Promise<T> {
  const git = execa({ env, extendEnv: false, reject: false })
  const place = await git`git rev-parse --show-toplevel --is-shallow-repository --show-prefix`
  if (place.failed)
    throw new ShipstepError(
      `--against-ref needs git, and a Git repository: ${place.stderr || place.code}`,
      'Run it in one, or use --against.',
    )
  const [root, isShallow, prefix = ''] = place.stdout.split('\n')
  const commit = await git`git rev-parse --verify --quiet --end-of-options ${`${ref}^{commit}`}`
  if (commit.failed)
    throw new ShipstepError(
      `Git has no commit ${JSON.stringify(ref)}`,
      isShallow === 'true'
        ? 'This clone is shallow. Fetch that branch with `git fetch origin BRANCH` and name FETCH_HEAD, or clone in full (`fetch-depth: 0`).'
        : 'Check its spelling, or fetch it.',
    )
  return withPrivateFolder('checkout', async (folder) => {
    const apart = git({ cwd: root, env: { ...env, GIT_INDEX_FILE: join(folder, 'index') } })
    for (const args of [
      ['read-tree', commit.stdout],
      ['checkout-index', '--all', `--prefix=${join(folder, 'tree/')}`],
    ]) {
      const { failed, stderr } = await apart('git', args)
      if (failed)
        throw new ShipstepError(
          `Git cannot check out ${ref}: ${stderr}`,
          'Check it out yourself, and use --against.',
        )
    }
    return use(join(folder, 'tree', prefix))
  })
}
