import { mkdir, readdir, readFile, symlink, writeFile } from 'node:fs/promises'
import { delimiter, dirname, join } from 'node:path'
import { runReadOnlyHelm } from '../../../../clients/helm/binary.ts'
import type { Project } from '../../../../clients/helmfile/project.ts'
import { withPrivateFolder } from '../../../../util/temporary.ts'

/**
 * Runs `use` with a stub of the helm-diff plugin, which helmfile demands for some settings but never gets to run. The
 * stub shares one folder with links to the user's other plugins, since Helm 4 finds no downloader in a list of
 * folders.
 */
export async function withDiffPlugin<T>(
  { helm, invocation: { env } }: Project,
  signal: AbortSignal | undefined,
  use: (env: NodeJS.ProcessEnv) => Promise<T>,
): Promise<T> {
  const stdout =
    env.HELM_PLUGINS || (await runReadOnlyHelm(helm.binary, ['env', 'HELM_PLUGINS'], { env, signal })).stdout
  const plugins = await pluginsBesideDiff(stdout.trim().split(delimiter).filter(Boolean))
  return withPrivateFolder('plugins', async (folder) => {
    await mkdir(join(folder, 'diff'))
    await writeFile(join(folder, 'diff', 'plugin.yaml'), 'name: diff\nversion: 99.0.0\n')
    for (const [index, plugin] of plugins.entries()) {
      // helmfile overlooks a plugin whose folder is itself a link.
      await mkdir(join(folder, `${index}`))
      for (const name of await readdir(plugin))
        await symlink(join(plugin, name), join(folder, `${index}`, name))
    }
    return use({ ...env, HELM_PLUGINS: folder })
  })
}

async function pluginsBesideDiff(folders: string[]): Promise<string[]> {
  const { default: glob } = await import('fast-glob')
  const plugins: string[] = []
  for (const cwd of folders) {
    for (const file of await glob('*/plugin.yaml', { cwd, absolute: true }))
      if (!/^name: *["']?diff["']?\s*$/m.test(await readFile(file, 'utf8'))) plugins.push(dirname(file))
  }
  return plugins
}
