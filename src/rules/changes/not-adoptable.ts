import { labelOf } from '../../objects/object.ts'
import { settingsOf } from '../../releases/release.ts'
import type { ChangeRule } from '../rule.ts'
import { eachChange } from '../rule.ts'
import { remedyFix } from '../wording.ts'

/** Helm refuses an object that is new to a release, exists, and is not marked as that release's. */
export const notAdoptable: ChangeRule = {
  id: 'not-adoptable',
  check: eachChange(({ id, desired, foreignOwner }) => {
    if (!desired || !foreignOwner || settingsOf(desired.unit).takesOwnership) return undefined
    const { owner, isStillWanted } = foreignOwner
    const heir = labelOf(desired.unit)
    const caution = owner && isStillWanted ? `Release ${labelOf(owner)} still renders it too.` : undefined
    return {
      severity: 'error',
      message: `It exists ${owner ? `and is marked as release ${labelOf(owner)}'s` : 'outside Helm'}, so Helm will refuse to adopt it into ${heir}`,
      fix: remedyFix(
        caution
          ? 'Take it out of one of the two charts. Or give it to the new release.'
          : 'Give it to the release.',
        'adopt',
        id,
      ),
      offers: [{ do: 'adopt', why: `It exists, and release ${heir} now renders it.`, caution }],
    }
  }),
}
