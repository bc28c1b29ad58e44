import type { LiveMetadata, ManagedFieldsEntry } from '../object.ts'
import { LAST_APPLIED_PATH } from './field-path.ts'
import { FieldSet } from './field-set.ts'

export const HELM = 'helm'
export const KUBECTL = 'kubectl'
export const KUBECTL_CLIENT_SIDE = 'kubectl-client-side-apply'
export const ARGO_CD = 'argocd-controller'
/** The server names an edit's manager after the client's user agent. */
export const SHIPSTEP = 'shipstep'
/** Holds the fields that are not the next applier's to delete. */
export const KEEPER = 'shipstep-kept'
/** The manager of the edits that upgrade steps make. */
export const STEP = 'shipstep-step'
/** Holds the keep policy that a remedy has put on an object. */
export const REMEDY = 'shipstep-remedy'
/** The server gives it every field of an object that had no managedFields until its first apply. */
export const BEFORE_FIRST_APPLY = 'before-first-apply'

const WRITERS = new Map([
  [HELM, HELM],
  [KUBECTL, KUBECTL],
  [KUBECTL_CLIENT_SIDE, KUBECTL],
  ['kubectl-create', KUBECTL],
  [ARGO_CD, ARGO_CD],
  ['argocd-application-controller', ARGO_CD],
])

/** Whether two manager names stand for one tool, which then goes on applying the same manifests. */
export function isSameWriter(one: string, other: string): boolean {
  return (WRITERS.get(one) ?? one) === (WRITERS.get(other) ?? other)
}

/** What the keeper holds, somebody has once applied with kubectl. */
export function isKubectl(manager: string): boolean {
  return manager.startsWith(KUBECTL) || manager === KEEPER
}

// The server names a browser's edits after its user agent, and those of Lens after Node's.
const PEOPLES_CLIENTS =
  /^(oc|k9s|headlamp(-server)?|(kubernetes-)?dashboard(-api)?|lens|node-fetch|mozilla|terraform.*|hashicorp)$/i

/** Whether a manager is known to act for a person. Any other may be a controller. */
export function isPerson(manager: string): boolean {
  return isKubectl(manager) || PEOPLES_CLIENTS.test(manager)
}

export function fieldsOf(entry: ManagedFieldsEntry): FieldSet {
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

/** Whether shipstep holds these fields only until a manifest claims them. */
export function isHeldInTrust(entry: ManagedFieldsEntry): boolean {
  return isUpdateBy(entry, KEEPER) || isUpdateBy(entry, STEP)
}

/** Whether the entry comes from applying a manifest, in either mode, rather than from an edit. */
export function isApplier(entry: ManagedFieldsEntry): boolean {
  return (
    !entry.subresource &&
    (entry.operation === 'Apply' || WRITERS.has(entry.manager) || ownsLastApplied(entry))
  )
}

/** The server keeps one Apply entry for a manager, and one Update entry for each of its API versions. */
export function identityOf({ manager, operation, apiVersion, subresource = '' }: ManagedFieldsEntry): string {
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
    manager === 'kube-controller-manager' || (hasController && !WRITERS.has(manager))
  const updates = managedFields.filter(({ operation, subresource }) => operation === 'Update' && !subresource)
  const owners = updates.filter((entry) => ownsLastApplied(entry) && !isController(entry))
  const names = [KUBECTL_CLIENT_SIDE, ...owners.map(({ manager }) => manager)]
  return updates.filter(({ manager }) => names.includes(manager))
}
