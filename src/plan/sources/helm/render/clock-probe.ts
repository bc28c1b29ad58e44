import { mkdir, writeFile } from 'node:fs/promises'
import { dirname, join, sep } from 'node:path'
import { withPrivateFolder } from '../../../../util/temporary.ts'
import { readChartFiles, withFailingClock } from './chart-files.ts'
import { hashHelmCall } from './inputs.ts'
import { hashOfRender, type ReleaseToRender } from './release.ts'
import type { Renderer } from './renderer.ts'

const TEMPLATE = /^(charts\/[^/]+\/)*templates\/(?!NOTES\.txt$)/

/**
 * Whether a chart that mentions the time or chance does not get there with these inputs. In a copy of it, each such
 * function fails the render. If that copy renders the same, none was called, and the render can be cached.
 */
export function ignoresClock(
  renderer: Renderer,
  { upgrade, cwd, files }: ReleaseToRender,
  renderHash: string | undefined,
): Promise<boolean> {
  return withPrivateFolder('chart', async (folder) => {
    if (!files || files.isIncomplete) return false
    for (const [name, bytes] of files.all) {
      const path = join(folder, name)
      if (!path.startsWith(`${folder}${sep}`)) return false
      await mkdir(dirname(path), { recursive: true })
      await writeFile(path, TEMPLATE.test(name) ? withFailingClock(bytes) : bytes)
    }
    const copy = await readChartFiles(folder)
    // A mention in a value, or in a string that `tpl` may render, is still there.
    const rest = copy && (await hashHelmCall(upgrade.flags, cwd, copy, []))
    if (!rest || rest.onTimeOrChance) return false
    const flags = upgrade.flags.filter(({ name }) => !/^--(version|repo|verify)$/.test(name))
    return (await hashOfRender(renderer, { ...upgrade, chart: folder, flags })) === renderHash
  })
}
