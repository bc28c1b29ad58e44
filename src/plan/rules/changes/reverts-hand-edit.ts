import { fieldPath, overlaps } from '../../../objects/fields/field-path.ts'
import type { FieldPath } from '../../../objects/fields/field-set.ts'
import { REMEDY_MANAGER, STEP_MANAGER } from '../../../objects/fields/managers.ts'
import { isBuiltIn } from '../../../objects/kinds.ts'
import { listOf } from '../../../util/text.ts'
import { type EditedKeys, overwrittenKeys } from '../../diff/data-values.ts'
import type { Change } from '../../model/change.ts'
import { acceptFlag } from '../../model/finding.ts'
import { applicationOf } from '../../sources/argocd/unit.ts'
import { isRelease, settingsOf } from '../../sources/helm/release.ts'
import { type RevertedEdit, revertedEdits } from '../../sources/helm/reverted-edits.ts'
import { type ChangeRule, eachChange, type RuleContext, type RuleVerdict } from '../rule.ts'
import { describeField, KEEPS_A_COPY, listOfPaths } from '../wording.ts'

const ID = 'reverts-hand-edit'

export const revertsHandEdit: ChangeRule = {
  id: ID,
  check: eachChange((change, _, context) => {
    if (change.isOverwritten) return undefined
    const edits = revertedEdits(change)
    return [...revertedFieldVerdicts(change, edits, context), ...overwrittenKeyVerdicts(change, edits)]
  }),
}

function revertedFieldVerdicts(change: Change, edits: RevertedEdit[], context: RuleContext): RuleVerdict[] {
  if (edits.length === 0) return []
  const described = edits.map((edit) => describeField(change, edit, context))
  const managers = [...new Set(edits.flatMap((edit) => edit.managers))].map((manager) => `"${manager}"`)
  const editor = managers.join(' and ') || 'somebody'
  const message = `The chart has not changed ${listOf(described, 5)}, but ${editor} has, and the sync takes that back`
  if (applicationOf(change))
    return [
      {
        severity: 'warning',
        message,
        fix: "Give the chart the live value, or put the field in the Application's ignoreDifferences, with RespectIgnoreDifferences=true.",
      },
    ]
  const paths = listOfPaths(
    edits.map(({ path }) => path),
    3,
  )
  const isWorse = edits.some((edit) => survivesPlainHelmfile(change, edit))
  const lost = overwrittenKeys(change).filter(({ keys }) => keys.some((key) => isAmong(edits, key)))
  // The API server sees no conflict between `stringData` and `data`, so plain helmfile overwrites such a key too.
  const isPlainSafe = isWorse && !change.desired?.manifest.stringData
  return [
    verdict(change, `${message}${isPlainSafe ? '. Plain helmfile would not' : ''}`, {
      paths,
      editor,
      lost,
      isWorse,
    }),
  ]
}

/**
 * Reports edited keys of a Secret or ConfigMap that the chart also changes or removes, where the API server raises no
 * conflict.
 */
function overwrittenKeyVerdicts(change: Change, reverted: RevertedEdit[]): RuleVerdict[] {
  if (!isRelease(change.desired?.unit)) return []
  const reported = [...reverted, ...change.conflicts.flatMap(({ paths }) => paths.map((path) => ({ path })))]
  return overwrittenKeys(change).flatMap((edit) => {
    const { manager } = edit
    const keys = edit.keys.filter((key) => !isAmong(reported, key))
    if (keys.length === 0 || [STEP_MANAGER, REMEDY_MANAGER].includes(manager)) return []
    const [paths, editor] = [listOf(keys, 5), `"${manager}"`]
    const message = `The sync overwrites what ${editor} has put in ${paths}`
    return verdict(change, message, { paths, editor, lost: [edit], isWorse: false })
  })
}

function isAmong(fields: { path: FieldPath }[], key: string): boolean {
  return fields.some(({ path }) => ['data', 'binaryData'].some((map) => overlaps(path, fieldPath(map, key))))
}

function verdict(
  { id, previous, desired }: Change,
  message: string,
  { paths, editor, lost, isWorse }: { paths: string; editor: string; lost: EditedKeys[]; isWorse: boolean },
): RuleVerdict {
  // Whoever has a release adopt an object, or force its conflicts, has asked for the chart's values.
  const isUnasked = previous !== undefined && !settingsOf(desired?.unit).forcesConflicts
  const isError = isWorse || (isUnasked && lost.some(({ isByHand }) => isByHand))
  const copy = lost.length > 0 ? ` ${KEEPS_A_COPY}` : ''
  return {
    severity: isError ? 'error' : 'warning',
    message,
    fix: isError
      ? `${desired?.origin === 'crds' ? 'Use a newer chart, or leave the CRDs as they are with --skip-crds' : 'Give the chart the live value'}. Or let the chart win, with ${acceptFlag(ID, id)} or the remedy \`overwrite\`.${copy}`
      : `To keep the live value, give it to the chart.${copy}`,
    offers: [
      { do: 'overwrite', why: `The chart wins ${paths}.`, caution: `It undoes what ${editor} has set.` },
    ],
    isAcceptable: true,
  }
}

function survivesPlainHelmfile({ id, desired }: Change, { before, managers }: RevertedEdit): boolean {
  const settings = settingsOf(desired?.unit)
  if (!desired || settings.forcesConflicts || before === undefined) return false
  if (desired.origin === 'crds') return true
  // Plain Helm 4 stays client-side where the release was, and patches a custom resource only where the chart differs.
  // Server-side, it stops at a conflict with the editor.
  return settings.takesOverOwnUpdates ? settings.serverSide && !isBuiltIn(id.group) : managers.length > 0
}
