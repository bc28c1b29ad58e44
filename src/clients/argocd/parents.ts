import {
  APPLICATION_SETS,
  APPLICATIONS,
  type Application,
  applicationName,
  deploysTo,
  type IgnoreRule,
  LOCAL_CLUSTER,
} from './application.ts'
import { type ArgoCdInstallation, listApplications } from './installation.ts'

/** An ApplicationSet or an app of apps that declares an Application, and so reverts edits to it. */
export interface ParentApplication {
  /** Where the change has to be made, in Git. */
  place: string
  /** Whether the parent reverts an edit at once. Otherwise the edit lasts until the parent's next sync. */
  revertsAtOnce: boolean
}

interface ApplicationSet {
  spec: { ignoreApplicationDifferences?: IgnoreRule[] }
}

/** The parent that would revert a change to this field of `spec.syncPolicy`, if there is one. */
export async function readRevertingParent(
  installation: ArgoCdInstallation,
  child: Application,
  field: string,
): Promise<ParentApplication | undefined> {
  const { namespace, name, ownerReferences = [] } = child.metadata
  const isIgnoredBy = (rules: IgnoreRule[] = []): boolean =>
    rules.some((rule) => ignores(rule, name, `/spec/syncPolicy/${field}`))

  const owner = ownerReferences.find(({ kind }) => kind === APPLICATION_SETS.kind)
  if (owner) {
    const set = await installation.kube.get<ApplicationSet>(APPLICATION_SETS, { namespace, name: owner.name })
    if (isIgnoredBy(set?.spec.ignoreApplicationDifferences)) return undefined
    return {
      place: `spec.template.spec.syncPolicy.${field} of ApplicationSet ${namespace}/${owner.name}`,
      revertsAtOnce: true,
    }
  }

  const listsChild = ({ status }: Application): boolean =>
    status?.resources?.some(
      (entry) => entry.kind === APPLICATIONS.kind && entry.namespace === namespace && entry.name === name,
    ) ?? false
  const parent = (await listApplications(installation)).find(
    (candidate) => deploysTo(candidate, LOCAL_CLUSTER) && listsChild(candidate),
  )
  if (!parent) return undefined
  const { automated } = parent.spec.syncPolicy ?? {}
  return {
    place: `spec.syncPolicy.${field} of ${applicationName(child)}, in the source of Application ${applicationName(parent)}`,
    revertsAtOnce:
      automated?.selfHeal === true &&
      automated.enabled !== false &&
      !isIgnoredBy(parent.spec.ignoreDifferences),
  }
}

function ignores(
  { kind = '*', name, jsonPointers = [], jqPathExpressions = [] }: IgnoreRule,
  child: string,
  pointer: string,
): boolean {
  const pointers = [
    ...jsonPointers,
    ...jqPathExpressions.map((expression) => expression.replaceAll('.', '/')),
  ]
  const isAboutChild = ['*', APPLICATIONS.kind].includes(kind) && (!name || name === child)
  return isAboutChild && pointers.some((ignored) => `${pointer}/`.startsWith(`${ignored}/`))
}
