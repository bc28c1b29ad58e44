import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'

// Resolving the package by its own name works both from the source and from the bundle.
const ROOT = dirname(createRequire(import.meta.url).resolve('shipstep/package.json'))

/** The path of a file that comes with shipstep. */
export function packageFile(path: string): string {
  return join(ROOT, path)
}
