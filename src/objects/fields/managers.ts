import { RESOURCE_POLICY } from '../helm-metadata.ts'
import type { LiveMetadata, ManagedFieldsEntry } from '../object.ts'
import { ANNOTATIONS_PATH, LAST_APPLIED_PATH } from './field-path.ts'
import { FieldSet } from './field-set.ts'

export const HELM_MANAGER = 'helm'
export const KUBECTL = 'kubectl'
export const KUBECTL_CLIENT_SIDE = 'kubectl-client-side-apply'
export const ARGO_CD_MANAGER = 'argocd-controller'
/** The manager of shipstep's own edits. The server takes that name from the user agent. */
export const SHIPSTEP_MANAGER = 'shipstep'
/** The manager that holds the fields which the next apply must not prune. */
export const KEPT_MANAGER = 'shipstep-kept'
/** The manager of the edits that upgrade steps make. */
export const STEP_MANAGER = 'shipstep-step'
/** The manager of the keep policy that a remedy has put on an object. */
export const REMEDY_MANAGER = 'shipstep-remedy'
/** The server gives this manager every field of an object that had no managedFields before its first apply. */
export const BEFORE_FIRST_APPLY = 'before-first-apply'

const TOOL_BY_MANAGER = new Map([
  [HELM_MANAGER, HELM_MANAGER],
  [KUBECTL, KUBECTL],
  [KUBECTL_CLIENT_SIDE, KUBECTL],
  ['kubectl-create', KUBECTL],
  [ARGO_CD_MANAGER, ARGO_CD_MANAGER],
  ['argocd-application-controller', ARGO_CD_MANAGER],
])

/** Whether two manager names belong to the same tool, such as `kubectl` and `kubectl-client-side-apply`. */
export function isSameTool(one: string, other: string): boolean {
  return (TOOL_BY_MANAGER.get(one) ?? one) === (TOOL_BY_MANAGER.get(other) ?? other)
}

/**
 * Whether the manager is one of kubectl's. `shipstep-kept` counts too, since its fields were first applied with
 * kubectl.
 */
export function isKubectl(manager: string): boolean {
  return manager.startsWith(KUBECTL) || manager === KEPT_MANAGER
}

// The server names a browser's edits after its user agent, and those of Lens after Node's.
const INTERACTIVE_CLIENTS =
  /^(oc|k9s|headlamp(-server)?|(kubernetes-)?dashboard(-api)?|lens|node-fetch|mozilla|terraform.*|hashicorp)$/i

/** Whether a manager is known to act for a person. Any other may be a controller. */
export function isHumanManager(manager: string): boolean {
  return isKubectl(manager) || INTERACTIVE_CLIENTS.test(manager)
}

export function ownedFields(entry: ManagedFieldsEntry): FieldSet {
  return FieldSet.parse(entry.fieldsV1)
}

export function ownsLastApplied(entry: ManagedFieldsEntry): boolean {
  return LAST_APPLIED_PATH.reduce((fields, element) => fields?.[element], entry.fieldsV1) !== undefined
}

export function isUpdateBy(entry: ManagedFieldsEntry, manager: string): boolean {
  return entry.manager === manager && entry.operation === 'Update' && !entry.subresource
}

export function isApplyBy(entry: ManagedFieldsEntry, manager: string): boolean {
  return entry.manager === manager && entry.operation === 'Apply' && !entry.subresource
}

/** Whether the entry is one of shipstep's that holds fields only until a manifest claims them. */
export function isTemporaryOwner(entry: ManagedFieldsEntry): boolean {
  return isUpdateBy(entry, KEPT_MANAGER) || isUpdateBy(entry, STEP_MANAGER)
}

/** Whether the entry comes from applying a manifest, in either mode, rather than from an edit. */
export function isApplier(entry: ManagedFieldsEntry): boolean {
  return (
    !entry.subresource &&
    (entry.operation === 'Apply' || TOOL_BY_MANAGER.has(entry.manager) || ownsLastApplied(entry))
  )
}

/**
 * Returns the key by which the server tells entries apart: a manager has one Apply entry, and one Update entry for
 * each API version.
 */
export function entryKey({ manager, operation, apiVersion, subresource = '' }: ManagedFieldsEntry): string {
  return JSON.stringify([manager, operation, operation === 'Update' ? apiVersion : '', subresource])
}

/** The entries that client-side applies have left. */
export function clientSideEntries({
  managedFields = [],
  ownerReferences = [],
}: Pick<LiveMetadata, 'managedFields' | 'ownerReferences'>): ManagedFieldsEntry[] {
  // Controllers copy a parent's annotations to its children, and so come to own last-applied there.
  const hasController = ownerReferences.some(({ controller }) => controller)
  const isController = ({ manager }: ManagedFieldsEntry): boolean =>
    manager === 'kube-controller-manager' || (hasController && !TOOL_BY_MANAGER.has(manager))
  const updates = managedFields.filter(({ operation, subresource }) => operation === 'Update' && !subresource)
  const owners = updates.filter((entry) => ownsLastApplied(entry) && !isController(entry))
  const names = [KUBECTL_CLIENT_SIDE, ...owners.map(({ manager }) => manager)]
  return updates.filter(({ manager }) => names.includes(manager))
}

/** Whether the object has a resource policy that this manager alone has set. */
export function isPolicyHeldBy({ managedFields = [] }: Partial<LiveMetadata>, manager: string): boolean {
  const holders = managedFields.filter((entry) =>
    ownedFields(entry).has([...ANNOTATIONS_PATH, `f:${RESOURCE_POLICY}`]),
  )
  return holders.length > 0 && holders.every((entry) => entry.manager === manager)
}
