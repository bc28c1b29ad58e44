import { dirname, resolve } from 'node:path'
import { execa } from 'execa'
import { ShipstepError } from '../../util/errors.ts'
import { type ManifestSet, parseManifests } from './parse.ts'

const BUILDERS = [
  ['kustomize', 'build'],
  ['kubectl', 'kustomize'],
] as const

/** The objects that a kustomization builds. Each points to the kustomization, since it has no file of its own. */
export async function buildKustomization(
  file: string,
  cancelSignal: AbortSignal | undefined,
): Promise<ManifestSet> {
  for (const [program, verb] of BUILDERS) {
    const { code, failed, stdout, stderr } = await execa(program, [verb, resolve(dirname(file))], {
      reject: false,
      cancelSignal,
    })
    cancelSignal?.throwIfAborted()
    if (code === 'ENOENT') continue
    if (failed) {
      const cause = stderr.split('\n').findLast((line) => /^error/i.test(line)) ?? stderr
      const message = `${program} cannot build it: ${cause.slice(0, 600)}\nFix that, or leave it out with --exclude.`
      return { manifests: [], skipped: 0, problems: [{ file, message }] }
    }
    const { manifests, problems } = parseManifests(stdout, file)
    return {
      manifests: manifests.map(({ lineOf, ...located }) => ({ ...located, line: 1, isGenerated: true })),
      skipped: 0,
      problems: problems.map(({ message }) => ({ file, message: `In what it builds: ${message}` })),
    }
  }
  throw new ShipstepError('--kustomize needs kustomize or kubectl', 'Put one of them on the PATH.')
}
