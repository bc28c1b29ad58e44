import { RESOURCE_POLICY } from '../helm-marks.ts'
import type { LiveMetadata } from '../object.ts'
import { ANNOTATIONS_PATH } from './field-path.ts'
import { fieldsOf } from './managers.ts'

/** Whether the object has a resource policy that this manager alone has set. */
export function isPolicyHeldBy({ managedFields = [] }: Partial<LiveMetadata>, manager: string): boolean {
  const holders = managedFields.filter((entry) =>
    fieldsOf(entry).has([...ANNOTATIONS_PATH, `f:${RESOURCE_POLICY}`]),
  )
  return holders.length > 0 && holders.every((entry) => entry.manager === manager)
}
