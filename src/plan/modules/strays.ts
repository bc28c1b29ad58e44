import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import valid from 'semver/functions/valid.js'
import { fileNameOf, versionHintIn, versionOfFile } from './versions.ts'

/** A file that is plainly meant as a module, but would not run. That is an error only while its version is pending. */
export interface Stray {
  file: string
  version: string
  message: string
}

const SCRIPTS = '**/*.{ts,mts,cts,tsx,js,mjs,cjs}'
const TESTS = ['**/*.{test,spec,d}.*', '**/{node_modules,test,tests,__tests__,fixtures,testdata}/**']
const MAX_DEPTH = 4
const BARE_VERSION = /^v?\d+([._-]\d+){1,2}(-(rc|alpha|beta)[._]?\d*)?\.\w+$/i
const EXPORTS_UPGRADE =
  /(export\s+default|module\.exports\s*=)\s*(defineUpgrade\s*\(|\{[\s\S]*\b(pre|post)\s*:)|=\s*defineUpgrade\s*\(\s*\{\s*version\s*:\s*['"`]\d/
const DECLARES_VERSION = /\bversion\s*:\s*['"`](\d[^'"`]*)['"`]/

/**
 * Finds misnamed modules by their names and source text, so that no test or helper is ever run. Dot-folders are left
 * out.
 */
export async function findStrays(folder: string): Promise<Stray[]> {
  const { default: glob } = await import('fast-glob')
  const paths = await glob(SCRIPTS, {
    cwd: folder,
    ignore: TESTS,
    deep: MAX_DEPTH,
    caseSensitiveMatch: false,
  })
  const scripts = await Promise.all(
    paths.sort().map(async (path) => ({ path, source: await readFile(join(folder, path), 'utf8') })),
  )
  const modules = scripts.filter(({ path }) => versionOfFile(path))
  const isImported = (path: string): boolean => {
    const specifier = `./${path.replace(/(\/index)?\.\w+$/, '')}`.replace(/[^\w/]/g, '\\$&')
    const mention = new RegExp(`['"]${specifier}(/index)?(\\.\\w+)?['"]`)
    return modules.some(({ source }) => mention.test(source))
  }
  return scripts.flatMap(({ path, source }) => {
    const isMeantAsModule = BARE_VERSION.test(path) || EXPORTS_UPGRADE.test(source)
    const version = valid(DECLARES_VERSION.exec(source)?.[1]) ?? versionHintIn(path)
    if (!isMeantAsModule || !version || versionOfFile(path) || isImported(path)) return []
    const message = `It looks like the module of ${version}, but runs only as ${join(folder, fileNameOf(version))}. Rename it, or move it out of the folder`
    return [{ file: join(folder, path), version, message }]
  })
}
