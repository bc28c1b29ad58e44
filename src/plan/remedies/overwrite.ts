import type { KubeClient } from '../../clients/kube/client.ts'
import { applyEntry, normalizeEntries, withFields } from '../../objects/fields/entries.ts'
import { type FieldPath, FieldSet } from '../../objects/fields/field-set.ts'
import { HELM_MANAGER, isApplyBy, ownedFields } from '../../objects/fields/managers.ts'
import type { Resource } from '../../objects/kinds.ts'
import type { ObjectId } from '../../objects/object.ts'
import { editManagedFields } from '../../repair/patches.ts'
import type { Change } from '../model/change.ts'
import { listOfPaths } from '../rules/wording.ts'
import {
  accessToSubject,
  beforeItsApply,
  type RemedyAction,
  resourceOfSubject,
  updatingChange,
} from './remedy.ts'

export const overwrite: RemedyAction = {
  describe: ({ change }) =>
    `the chart wins${change?.conflicts.length ? ` ${listOfPaths(conflictingPaths(change), 3)}` : ''}`,
  predict: updatingChange((change) => ({ ...change, conflicts: [], isOverwritten: true })),
  requiredAccess: (subject) => [accessToSubject(subject, 'patch')],
  runsBefore: beforeItsApply,
  carryOut: (subject, { session }) =>
    giveToHelm(session.kube, resourceOfSubject(subject), subject.id, conflictingPaths(subject.change)),
}

function conflictingPaths(change: Change | undefined): FieldPath[] {
  return change?.conflicts.flatMap(({ paths }) => paths) ?? []
}

/** Moves the ownership of these fields, and changes no value. Helm's own apply then meets no conflict. */
export async function giveToHelm(
  kube: KubeClient,
  resource: Resource,
  id: ObjectId,
  paths: FieldPath[],
): Promise<void> {
  const wanted = new FieldSet(paths)
  const isWanted = (path: FieldPath): boolean => wanted.has(path)
  await editManagedFields(kube, resource, await kube.getMetadata(resource, id), (entries) => {
    const holders = entries.filter(
      (entry) => !isApplyBy(entry, HELM_MANAGER) && ownedFields(entry).paths.some(isWanted),
    )
    if (holders.length === 0) return undefined
    return normalizeEntries([
      ...entries.map((entry) =>
        holders.includes(entry)
          ? withFields(
              entry,
              ownedFields(entry).filter((path) => !isWanted(path)),
            )
          : entry,
      ),
      applyEntry(
        HELM_MANAGER,
        resource.apiVersion,
        FieldSet.union(holders.map(ownedFields)).filter(isWanted),
      ),
    ])
  })
}
