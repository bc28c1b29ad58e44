import { parseCrd } from '../../../objects/crd.ts'
import { listOf } from '../../../util/text.ts'
import { type ChangeRule, eachChange } from '../rule.ts'
import { formatTally } from '../wording.ts'

export const crdInvalidatesObjects: ChangeRule = {
  id: 'crd-invalidates-objects',
  needsCluster: true,
  check: eachChange(({ id, before, usage, action }) => {
    const kind = parseCrd(before)?.kind
    if (!usage || !kind || action !== 'update') return undefined
    const { invalid, lostProperties } = usage
    if (invalid?.count) {
      return {
        severity: 'warning',
        message: `The new schema does not fit ${formatTally(invalid, kind)}: ${listOf(invalid.details)}. The API server may refuse the next change to them`,
        fix: 'Update them in a step, or give the new field a default in the CRD.',
      }
    }
    // If the schema loses properties, `crd-drops-data` already reports that the objects could not be listed.
    if (invalid || lostProperties.length > 0) return undefined
    return {
      severity: 'warning',
      message:
        'Its schema or versions change, and shipstep could not look at its objects, since this user may not list them',
      fix: `Ask for permission to list ${id.name} in all namespaces.`,
    }
  }),
}
