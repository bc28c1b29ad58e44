import { dirname, join, normalize, resolve } from 'node:path'
import type { LocatedManifest, ManifestSet } from '../../objects/manifests/parse.ts'
import { idOf, type Manifest } from '../../objects/object.ts'
import { listAt, textAt, valueAt } from '../../objects/value-at.ts'
import { ShipstepError } from '../../util/errors.ts'
import { generatedBy } from './application-set.ts'
import { DEFAULT_NAMESPACE } from './settings.ts'

/** An Argo CD Application, or the template in an ApplicationSet. */
export interface Application {
  /** Its name in tracking annotations. */
  instanceName: string
  destinationNamespace: string | undefined
  /** As written, so not always strings. */
  syncOptions: unknown[]
  syncPolicyPath: string[]
  /** The folders of its repositories that it deploys. */
  paths: string[]
}

export function applicationIn(manifest: Manifest): Application | undefined {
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

/** As the controller gets them: an ApplicationSet's have their parameters and its `templatePatch`. */
function effectiveApplications(manifest: Manifest): Application[] {
  const written = applicationIn(manifest)
  if (!written || manifest.kind === 'Application') return written ? [written] : []
  return generatedBy(manifest).flatMap((template) => applicationIn({ ...manifest, spec: { template } }) ?? [])
}

/** The Applications whose path holds this file. The repository's root is taken to be some folder above theirs. */
export function applicationsOf(sources: LocatedManifest[]): (file: string) => Application[] {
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
export function soleApplication({ manifests, problems }: ManifestSet): Application {
  const [problem] = problems
  if (problem) {
    const place = problem.line ? `${problem.file}:${problem.line}` : problem.file
    throw new ShipstepError(`The Application in ${place} cannot be read.`, problem.message)
  }
  const found = manifests.flatMap(({ manifest }) => {
    // Of several that an ApplicationSet makes, only what they have in common is known.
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
