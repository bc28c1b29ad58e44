import { ShipstepError } from '../errors.ts'
import type { ManifestSet } from '../manifests/parse.ts'
import { idOf, type Manifest } from '../objects/object.ts'
import { listAt, textAt } from '../objects/value-at.ts'

const CONTROL_PLANE_NAMESPACE = 'argocd'

/** An Argo CD Application, or the template in an ApplicationSet. */
export interface Application {
  /** Its name in tracking annotations. */
  instanceName: string
  destinationNamespace: string | undefined
  /** As written, so not always strings. */
  syncOptions: unknown[]
  syncPolicyPath: string[]
}

export function applicationIn(manifest: Manifest): Application | undefined {
  const { group, kind, name, namespace } = idOf(manifest)
  if (group !== 'argoproj.io' || (kind !== 'Application' && kind !== 'ApplicationSet')) return undefined
  const root = kind === 'Application' ? [] : ['spec', 'template']
  const ownName = textAt(manifest, [...root, 'metadata', 'name']) ?? name
  const syncPolicyPath = [...root, 'spec', 'syncPolicy']
  return {
    instanceName: ['', CONTROL_PLANE_NAMESPACE].includes(namespace) ? ownName : `${namespace}_${ownName}`,
    destinationNamespace: textAt(manifest, [...root, 'spec', 'destination', 'namespace']),
    syncOptions: listAt(manifest, [...syncPolicyPath, 'syncOptions']),
    syncPolicyPath,
  }
}

/** The one Application that syncs the manifests. Guessing among several would give a wrong verdict. */
export function soleApplication({ manifests, problems }: ManifestSet): Application {
  const [problem] = problems
  if (problem) {
    const place = problem.line ? `${problem.file}:${problem.line}` : problem.file
    throw new ShipstepError(`The Application in ${place} cannot be read.`, problem.message)
  }
  const found = manifests.flatMap(({ manifest }) => applicationIn(manifest) ?? [])
  if (found[0] && found.length === 1) return found[0]
  throw new ShipstepError(
    `--application needs one Argo CD Application or ApplicationSet, and ${manifests[0]?.file ?? 'its file'} holds ${found.length}.`,
    'Give it a file with only the one that syncs these manifests.',
  )
}
