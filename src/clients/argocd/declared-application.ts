import { dirname, join, normalize, resolve } from 'node:path'
import type { LocatedManifest, ManifestSet } from '../../objects/manifests/parse.ts'
import { idOf, type Manifest } from '../../objects/object.ts'
import { listAt, textAt, valueAt } from '../../objects/value-at.ts'
import { ShipstepError } from '../../util/errors.ts'
import { generateApplications } from './application-set.ts'
import { DEFAULT_NAMESPACE } from './settings.ts'

/** An Argo CD Application, or the template in an ApplicationSet. */
export interface DeclaredApplication {
  /** The Application's name as tracking annotations spell it. */
  instanceName: string
  destinationNamespace: string | undefined
  /** The sync options as the file has them, so not always strings. */
  syncOptions: unknown[]
  syncPolicyPath: string[]
  /** The repository folders that the Application deploys. */
  paths: string[]
}

export function parseDeclaredApplication(manifest: Manifest): DeclaredApplication | undefined {
  const { group, kind, name, namespace } = idOf(manifest)
  if (group !== 'argoproj.io' || (kind !== 'Application' && kind !== 'ApplicationSet')) return undefined
  const root = kind === 'Application' ? [] : ['spec', 'template']
  const ownName = textAt(manifest, [...root, 'metadata', 'name']) ?? name
  const syncPolicyPath = [...root, 'spec', 'syncPolicy']
  return {
    instanceName: ['', DEFAULT_NAMESPACE].includes(namespace) ? ownName : `${namespace}_${ownName}`,
    destinationNamespace: textAt(manifest, [...root, 'spec', 'destination', 'namespace']),
    syncOptions: listAt(manifest, [...syncPolicyPath, 'syncOptions']),
    syncPolicyPath,
    paths: [
      valueAt(manifest, [...root, 'spec', 'source']),
      ...listAt(manifest, [...root, 'spec', 'sources']),
    ].flatMap((source) => textAt(source, ['path']) ?? []),
  }
}

/**
 * Returns the Applications as the controller sees them. For an ApplicationSet, its parameters and `templatePatch` are
 * applied.
 */
function effectiveApplications(manifest: Manifest): DeclaredApplication[] {
  const written = parseDeclaredApplication(manifest)
  if (!written || manifest.kind === 'Application') return written ? [written] : []
  return generateApplications(manifest).flatMap(
    (template) => parseDeclaredApplication({ ...manifest, spec: { template } }) ?? [],
  )
}

/**
 * Returns a lookup from a file to the Applications whose `path` holds it. The repository's root is unknown, so each
 * folder above an Application's file is tried.
 */
export function applicationsByFile(sources: LocatedManifest[]): (file: string) => DeclaredApplication[] {
  const claims = sources.flatMap(({ manifest, file }) =>
    effectiveApplications(manifest).flatMap((application) =>
      application.paths.flatMap((path) => {
        const roots =
          normalize(`${path}/`) === './' ? [resolve()] : [resolve(), ...foldersAbove(resolve(file))]
        return roots.map((root) => ({ application, folder: join(root, path, '/') }))
      }),
    ),
  )
  return (file) => {
    const holding = claims.filter(({ folder }) => resolve(file).startsWith(folder))
    const deepest = Math.max(...holding.map(({ folder }) => folder.length))
    return [
      ...new Set(
        holding.filter(({ folder }) => folder.length === deepest).map(({ application }) => application),
      ),
    ]
  }
}

function foldersAbove(path: string): string[] {
  return dirname(path) === path ? [] : [dirname(path), ...foldersAbove(dirname(path))]
}

/** The one Application that syncs the manifests. Guessing among several would give a wrong verdict. */
export function soleApplication({ manifests, problems }: ManifestSet): DeclaredApplication {
  const [problem] = problems
  if (problem) {
    const place = problem.line ? `${problem.file}:${problem.line}` : problem.file
    throw new ShipstepError(`The Application in ${place} cannot be read.`, problem.message)
  }
  const found = manifests.flatMap(({ manifest }) => {
    // If an ApplicationSet generates several Applications, only its template is known to apply to these manifests.
    const [only, other] = effectiveApplications(manifest)
    const template = { ...manifest, spec: { ...(manifest.spec as object), generators: [] } }
    return other ? effectiveApplications(template) : (only ?? [])
  })
  if (found[0] && found.length === 1) return found[0]
  throw new ShipstepError(
    `--application needs one Argo CD Application or ApplicationSet, and ${manifests[0]?.file ?? 'its file'} holds ${found.length}.`,
    'Give it a file with only the one that syncs these manifests.',
  )
}
