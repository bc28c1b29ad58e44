import type { Manifest, ObjectId } from '../../objects/object.ts'
import { listAt, textAt, valueAt } from '../../objects/value-at.ts'
import { matchesGlob } from './glob.ts'

/** Why the AppProject does not let its Applications write the object, if it certainly does not. */
export function projectRefusal(
  project: Manifest,
  { group, kind, namespace, name }: ObjectId,
): string | undefined {
  const list = (key: string): unknown[] => listAt(project, ['spec', key])
  const isIt = (entry: unknown): boolean =>
    matchesGlob(textAt(entry, ['group']) ?? '', group) &&
    matchesGlob(textAt(entry, ['kind']) ?? '', kind) &&
    matchesGlob(textAt(entry, ['name']) ?? '*', name)
  const scope = namespace ? 'namespace' : 'cluster'
  const allowsAll = namespace !== '' && !valueAt(project, ['spec', 'namespaceResourceWhitelist'])
  if (
    list(`${scope}ResourceBlacklist`).some(isIt) ||
    !(allowsAll || list(`${scope}ResourceWhitelist`).some(isIt))
  )
    return `AppProject ${project.metadata.name} does not allow its kind`

  // Any destination's namespace counts, since matching the destination's cluster could need Argo CD's Secrets.
  const leadsThere = (destination: unknown): boolean => {
    const pattern = textAt(destination, ['namespace']) ?? ''
    return pattern.startsWith('!')
      ? !matchesGlob(pattern.slice(1), namespace)
      : matchesGlob(pattern, namespace)
  }
  return namespace && !list('destinations').some(leadsThere)
    ? `AppProject ${project.metadata.name} does not allow the namespace ${namespace}`
    : undefined
}
