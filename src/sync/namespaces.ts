import { HELM } from '../fields/managers.ts'
import { isOn } from '../helmfile/flags.ts'
import { hasStatus } from '../kube/api-error.ts'
import { ensureNamespace } from '../kube/namespaces.ts'
import { NAMESPACES } from '../kube/resource.ts'
import type { Session } from '../session/session.ts'
import { withHelmMetadata } from './releases.ts'
import type { Survey, SyncObject } from './survey.ts'

export function renderedNamespace({ objects }: Survey, name: string): SyncObject | undefined {
  return objects.find(({ id }) => id.group === '' && id.kind === 'Namespace' && id.name === name)
}

/** The namespaces that Helm's --create-namespace will apply, which it does on a first install. */
export function namespacesCreatedByHelm({ histories }: Survey): string[] {
  const releases = [...histories.keys()].filter(
    (release) => release.installed && !histories.get(release) && isOn(release.flags, '--create-namespace'),
  )
  return [...new Set(releases.map(({ namespace }) => namespace))]
}

/**
 * Helm 4 creates a namespace by applying an empty one as `helm`, which wipes the labels that another release has
 * given it. Where that could happen, this gives the namespaces for shipstep to create in Helm's place.
 */
export async function planNamespaces({ kube }: Session, survey: Survey): Promise<string[] | undefined> {
  if (survey.project.helm.major < 4) return undefined
  const missing: string[] = []
  let isEndangered = false
  for (const name of namespacesCreatedByHelm(survey)) {
    const live = await kube.getMetadata(NAMESPACES, { name }).catch((error: unknown) => {
      // Whoever may not read it may hardly create it, and what it holds is unknown.
      if (hasStatus(error, 403)) return { managedFields: [{ manager: HELM }] }
      throw error
    })
    if (!live) missing.push(name)
    if (renderedNamespace(survey, name) || live?.managedFields?.some(({ manager }) => manager === HELM))
      isEndangered = true
  }
  return isEndangered ? missing : undefined
}

/** One that a chart renders is created as that release's, so that Helm accepts it. */
export async function createNamespaces({ kube }: Session, survey: Survey, names: string[]): Promise<void> {
  for (const name of names) {
    const rendered = renderedNamespace(survey, name)
    if (rendered?.origin === 'template')
      await kube.apply(NAMESPACES, withHelmMetadata(rendered), { manager: HELM })
    else await ensureNamespace(kube, name)
  }
}
