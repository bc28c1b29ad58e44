import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { delimiter, join, resolve } from 'node:path'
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
  const plugins = pluginsBesideDiff(stdout.trim().split(delimiter).filter(Boolean))
  return withPrivateFolder('plugins', (folder) => {
    mkdirSync(join(folder, 'diff'))
    writeFileSync(join(folder, 'diff', 'plugin.yaml'), 'name: diff\nversion: 99.0.0\n')
    for (const [index, plugin] of plugins.entries()) {
      // helmfile overlooks a plugin whose folder is itself a link.
      mkdirSync(join(folder, `${index}`))
      for (const name of readdirSync(plugin)) symlinkSync(join(plugin, name), join(folder, `${index}`, name))
    }
    return use({ ...env, HELM_PLUGINS: folder })
  })
}

function pluginsBesideDiff(folders: string[]): string[] {
  const isOtherPlugin = (file: string): boolean =>
    existsSync(file) && !/^name: *["']?diff["']?\s*$/m.test(readFileSync(file, 'utf8'))
  return folders
    .filter(existsSync)
    .flatMap((folder) => readdirSync(folder).map((name) => resolve(folder, name)))
    .filter((plugin) => isOtherPlugin(join(plugin, 'plugin.yaml')))
}
