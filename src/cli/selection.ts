import type { Sources } from '../repair/next-applier.ts'
import type { Selection } from '../repair/selection.ts'
import { assertUnblocked } from '../rules/finding.ts'
import type { Session } from '../session/session.ts'
import type { SessionFlags } from './connect.ts'

export interface SelectionFlags extends SessionFlags {
  kind: string[]
  namespace: string[]
  selector?: string
  includeStripped?: boolean
}

export function selectionOf(flags: SelectionFlags): Selection & { manager?: string } {
  const { kind: kinds, namespace: namespaces, selector, threshold, includeStripped, manager } = flags
  return { kinds, namespaces, selector, threshold, includeStripped, manager }
}

/** Only with -f, since rendering runs the helmfile's hooks. */
export async function surveyIfNamed(session: Session): Promise<Sources['survey']> {
  if (!session.helmfile.file) return undefined
  const { openProject, otherClusters, survey } = await import('../sync/survey.ts')
  const project = await openProject(session)
  assertUnblocked(otherClusters(session, project))
  const surveyed = await survey(session, project)
  return async () => surveyed
}
