import { parseCrd } from '../../../objects/crd.ts'
import { listOf } from '../../../util/text.ts'
import type { Tally } from '../../model/change.ts'
import { type ChangeRule, eachChange } from '../rule.ts'
import { formatTally } from '../wording.ts'

export const crdDropsData: ChangeRule = {
  id: 'crd-drops-data',
  check: eachChange(({ id, before, usage, action, desired }, { preview }) => {
    const kind = parseCrd(before)?.kind
    if (!usage || !kind || action !== 'update') return undefined
    const { pruned, prunedStatus, lostProperties } = usage
    const skip = desired?.origin === 'crds' ? ' --skip-crds leaves the CRD as it is.' : ''
    const fix = `Move the values elsewhere first. In an upgrade, use a \`pre\` step that names this finding in its \`clears\`.${skip}`
    const drops = (tally: Tally): string =>
      `The new schema drops ${listOf(tally.details)}, which is set in ${formatTally(tally, kind)}`
    if (pruned?.count)
      return { severity: 'error', message: drops(pruned), fix, acceptIf: 'the values may go' }
    if (prunedStatus?.count)
      return {
        severity: 'warning',
        message: drops(prunedStatus),
        fix: 'No action is needed if their operator no longer needs that part of the status.',
      }
    if (pruned || lostProperties.length === 0) return undefined
    if (preview === 'offline')
      return {
        severity: 'warning',
        message: `The new schema drops ${listOf(lostProperties)}, so any ${kind} that sets that loses it`,
        fix: 'See whether one does, with `shipstep check --live`.',
      }
    return {
      severity: 'error',
      message: `The new schema drops ${listOf(lostProperties)}, and this user may not list the objects to see whether any sets that`,
      fix: `Ask for permission to list ${id.name} in all namespaces.`,
      acceptIf: 'no object sets that',
    }
  }),
}
