import { isDeepStrictEqual } from 'node:util'
import { withStoredData } from '../../changes/compare.ts'
import { locate } from '../../fields/field-path.ts'
import { ancestorsOf, FieldSet, isListItem } from '../../fields/field-set.ts'
import { BEFORE_FIRST_APPLY, fieldsOf, HELM, REMEDY, STEP } from '../../fields/managers.ts'
import type { LiveObject, Manifest } from '../../objects/object.ts'
import { isRecord } from '../../objects/object.ts'

/**
 * The old manifest, with the live value in each field that somebody else has set. Helm's rollback would otherwise
 * conflict with that, or overwrite it.
 */
export function withHandEdits(manifest: Manifest, live: LiveObject): Manifest {
  const entries = (live.metadata.managedFields ?? []).filter(({ subresource }) => subresource !== 'status')
  // What the upgrade's own steps and remedies have set is for the rollback to take back.
  const others = entries.filter(({ manager }) => ![HELM, STEP, REMEDY, BEFORE_FIRST_APPLY].includes(manager))
  // Also where Helm shares the field, as it does once an earlier attempt has applied the edit.
  const edits = FieldSet.union(others.map(fieldsOf))
  const parents = new FieldSet(FieldSet.union(entries.map(fieldsOf)).paths.flatMap(ancestorsOf))

  const edited = structuredClone(withStoredData(manifest))
  let isEdited = false
  for (const path of edits.paths.filter((it) => !parents.has(it) && !isListItem(it))) {
    const [parent, has] = [
      locate(edited, path.slice(0, -1))?.value ?? (path.length === 1 && edited),
      locate(live, path),
    ]
    const wants = locate(edited, path)
    if (!isRecord(parent) || !has || !wants || isDeepStrictEqual(has.value, wants.value)) continue
    parent[path.at(-1)?.slice(2) ?? ''] = has.value
    isEdited = true
  }
  return isEdited ? edited : manifest
}
