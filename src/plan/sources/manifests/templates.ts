import { existsSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { legacyHookDecode } from '@exodus/bytes/encoding.js'
import type { LocatedManifest } from '../../../objects/manifests/parse.ts'

const SEARCH_DEPTH = 8

/** Relocates each manifest that Helm rendered to its template file, if that chart is below the current folder. */
export async function locateInTemplates<T extends LocatedManifest>(manifests: T[]): Promise<T[]> {
  if (!manifests.some(({ template }) => template)) return manifests
  const charts = await findCharts()
  return manifests.map((located) => {
    const file = located.template && templateFile(located.template, charts)
    // The lines of the render are not those of the template.
    return file && file !== located.file
      ? {
          ...located,
          file,
          line: 1,
          lineOf: undefined,
          isGenerated: true,
          appliedWith: located.appliedWith ?? located.file,
        }
      : located
  })
}

/**
 * Finds the file of a `# Source:` path. In `parent/charts/child/templates/a.yaml`, either chart may be the one that is
 * checked out.
 */
function templateFile(source: string, charts: [name: string, folder: string][]): string | undefined {
  const parts = source.split('/')
  for (let at = 0; at === 0 || parts[at - 1] === 'charts'; at += 2) {
    const [file, other] = charts
      .filter(([name]) => name === parts[at])
      .map(([, folder]) => join(folder, ...parts.slice(at + 1)))
      .filter((candidate) => existsSync(candidate))
    if (file && !other) return file
  }
  return undefined
}

async function findCharts(): Promise<[string, string][]> {
  const { default: glob } = await import('fast-glob')
  const { parseDocument } = await import('yaml')
  const { NEVER_WALKED } = await import('./folder.ts')
  const options = {
    ignore: NEVER_WALKED,
    deep: SEARCH_DEPTH,
    followSymbolicLinks: false,
    suppressErrors: true,
  }
  const charts: [string, string][] = []
  for (const file of await glob('**/Chart.yaml', options)) {
    const chart = parseDocument(legacyHookDecode(await readFile(file)))
    charts.push([String(chart.get('name')), dirname(file)])
  }
  return charts
}
