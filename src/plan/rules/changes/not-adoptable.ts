import { namespacedName } from '../../../objects/object.ts'
import { settingsOf } from '../../sources/helm/release.ts'
import { type ChangeRule, eachChange } from '../rule.ts'
import { remedyFix } from '../wording.ts'

/** Helm refuses an object that is new to a release, exists, and is not marked as that release's. */
export const notAdoptable: ChangeRule = {
  id: 'not-adoptable',
  check: eachChange(({ desired, foreignOwner }) => {
    if (!desired || !foreignOwner) return undefined
    const { owner, isStillWanted } = foreignOwner
    const heir = namespacedName(desired.unit)
    // Helm's rollback does not check ownership, so it would take the object without refusing.
    if (desired.unit.action === 'rollback' && owner && isStillWanted)
      return {
        severity: 'error',
        message: `It now belongs to release ${namespacedName(owner)}, and the rollback of ${heir} would overwrite it and take it`,
        fix: `Take it out of ${namespacedName(owner)} first.`,
        acceptIf: 'the rollback is to take it all the same',
      }
    if (settingsOf(desired.unit).takesOwnership) return undefined
    const caution =
      owner && isStillWanted ? `Release ${namespacedName(owner)} still renders it too.` : undefined
    return {
      severity: 'error',
      message: `It exists ${owner ? `and is marked as release ${namespacedName(owner)}'s` : 'outside Helm'}, so Helm will refuse to adopt it into ${heir}`,
      fix: remedyFix(
        caution
          ? 'Take it out of one of the two charts. Or give it to the new release.'
          : 'Give it to the release.',
        'adopt',
      ),
      offers: [{ do: 'adopt', why: `It exists, and release ${heir} now renders it.`, caution }],
    }
  }),
}
