import { applicationOf } from '../../applications/followed.ts'
import type { Change } from '../../changes/change.ts'
import { formatPath } from '../../fields/field-path.ts'
import { isBuiltIn, isSecret } from '../../objects/object.ts'
import { settingsOf } from '../../releases/release.ts'
import type { RevertedEdit } from '../../releases/reverted-edits.ts'
import { revertedEdits } from '../../releases/reverted-edits.ts'
import type { ChangeRule } from '../rule.ts'
import { eachChange } from '../rule.ts'
import { acceptFlag, listOf, listOfPaths, remedyFix, shortValue } from '../wording.ts'

const ID = 'reverts-hand-edit'

export const revertsHandEdit: ChangeRule = {
  id: ID,
  check: eachChange((change) => {
    const { id, isOverwritten } = change
    const edits = isOverwritten ? [] : revertedEdits(change)
    if (edits.length === 0) return undefined
    const described = edits.map(({ path, before, after }) =>
      isSecret(id)
        ? formatPath(path)
        : `${formatPath(path)} (from ${shortValue(before)} to ${shortValue(after)})`,
    )
    const managers = [...new Set(edits.flatMap((edit) => edit.managers))].map((manager) => `"${manager}"`)
    const editor = managers.join(' and ') || 'somebody'
    const message = `The chart has not changed ${listOf(described, 5)}, but ${editor} has, and the sync takes that back`
    if (applicationOf(change))
      return {
        severity: 'warning',
        message,
        fix: "Give the chart the live value, or put the field in the Application's ignoreDifferences, with RespectIgnoreDifferences=true.",
      }
    const isError = edits.some((edit) => survivesPlainHelmfile(change, edit))
    return {
      severity: isError ? 'error' : 'warning',
      message: `${message}${isError ? '. Plain helmfile would not' : ''}`,
      fix: remedyFix(
        `Give the chart the live value. Or let the chart win, with ${acceptFlag(ID, id)} or a remedy.`,
        'overwrite',
        id,
      ),
      offers: [
        {
          do: 'overwrite',
          why: `The chart wins ${listOfPaths(
            edits.map(({ path }) => path),
            3,
          )}.`,
          caution: `It undoes what ${editor} has set.`,
        },
      ],
      isAcceptable: true,
    }
  }),
}

function survivesPlainHelmfile({ id, desired }: Change, { before, managers }: RevertedEdit): boolean {
  const settings = settingsOf(desired?.unit)
  if (!desired || settings.forcesConflicts || before === undefined) return false
  if (desired.origin === 'crds') return true
  // Plain Helm 4 stays client-side where the release was, and patches a custom resource only where the chart differs.
  // Server-side, it stops at a conflict with the editor.
  return settings.absorbsOwnUpdates ? settings.serverSide && !isBuiltIn(id.group) : managers.length > 0
}
