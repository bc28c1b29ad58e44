import { isDeepStrictEqual } from 'node:util'
import { formatPath } from '../../../objects/fields/field-path.ts'
import { STEP_MANAGER } from '../../../objects/fields/managers.ts'
import { isDataKind } from '../../../objects/storage.ts'
import { textAt, valueAt } from '../../../objects/value-at.ts'
import { listOf } from '../../../util/text.ts'
import { causesReinstall } from '../../diff/deletions.ts'
import { type Change, isChangedByManifest } from '../../model/change.ts'
import type { Refusal } from '../../model/unit.ts'
import { applicationOf } from '../../sources/argocd/unit.ts'
import { isRelease } from '../../sources/helm/release.ts'
import { type ChangeRule, eachChange, type RuleContext, type RuleVerdict } from '../rule.ts'
import { describeField, kubectlCommand, remedyFix } from '../wording.ts'
import { recreateOffer } from './support/offers.ts'

export const invalidObject: ChangeRule = {
  id: 'invalid-object',
  check: eachChange((change, _, context) => {
    const verdict = verdictOn(change, context)
    const isOld =
      applicationOf(change)?.isFailing && isDeepStrictEqual(change.previous, change.desired?.manifest)
    return verdict && isOld
      ? {
          ...verdict,
          severity: 'warning',
          message: `${verdict.message}. Its Application fails with this manifest already`,
        }
      : verdict
  }),
}

function verdictOn(change: Change, context: RuleContext): RuleVerdict | undefined {
  const { refusal, desired } = change
  const isHelms = isRelease(desired?.unit)
  if (causesReinstall(change)) return undefined
  switch (refusal?.reason) {
    case 'unserved':
      return {
        severity: 'error',
        message: refusal.message,
        fix: isHelms
          ? "Bring its CRD in a chart's crds/, or in a release that this one `needs`. Or give the chart an apiVersion that is served."
          : 'Install its CRD, or give the manifest an apiVersion that is served.',
      }
    case 'invalid':
      return {
        severity: 'error',
        message: `The API server rejects it: ${refusal.message}`,
        fix: isHelms
          ? 'Fix the chart or its values. If the same upgrade makes it acceptable, pass --skip-preview.'
          : 'Fix the manifest.',
      }
    case 'project':
      return {
        severity: 'error',
        message: `${refusal.message}, so Argo CD will not sync its Application`,
        fix: 'Allow it in the project, or take it out of the source.',
        isAcceptable: true,
      }
    case 'immutable':
      return immutableVerdict(change, refusal, isHelms, context)
    case 'leftover':
      return leftoverVerdict(change, refusal, context)
    default:
      return undefined
  }
}

function immutableVerdict(
  change: Change,
  { fields, atFault, message }: Extract<Refusal, { reason: 'immutable' }>,
  isHelms: boolean,
  context: RuleContext,
): RuleVerdict {
  const described = fields.map((field) => describeField(change, field, context))
  const isChanged = fields.length > 0 && fields.every(({ path }) => isChangedByManifest(change, path))
  const what = listOf(described.length > 0 ? described : atFault, 5) || 'a field'
  const verdict = {
    severity: 'error' as const,
    message: `The ${isHelms ? 'chart' : 'manifest'} ${isChanged ? 'changes' : 'differs from the live object in'} ${what}, which is immutable${message && `. The API server says: ${message}`}`,
  }
  const offer = recreateOffer(
    change,
    `${listOf(atFault.includes('spec') ? fields.map(({ path }) => formatPath(path)) : atFault, 3) || 'A field'} is immutable.`,
  )
  if (!isHelms) return { ...verdict, fix: `Keep the old value${alternativeFix(change)}.` }
  return offer
    ? { ...verdict, fix: remedyFix('The object has to be recreated.', 'recreate'), offers: [offer] }
    : { ...verdict, fix: 'Give the chart the live value, since a new object would not have the data.' }
}

function alternativeFix(change: Change): string {
  if (isDataKind(change.id)) return ', since a new object would not have the data'
  if (change.id.kind === 'StatefulSet')
    return ', or delete the object with --cascade=orphan before the apply, which leaves its Pods and volume claims'
  const byForce = applicationOf(change)
    ? ', or give its manifest the sync options Force=true,Replace=true'
    : ''
  return `, or delete the object before the apply${byForce}`
}

function leftoverVerdict(
  change: Change,
  { holders, atFault, message }: Extract<Refusal, { reason: 'leftover' }>,
  context: RuleContext,
): RuleVerdict {
  if (holders.length > 0) {
    const owned = holders.map(({ manager, paths }) => `${listOf(paths)}, which "${manager}" holds`)
    return {
      severity: 'error',
      message: `The apply leaves ${owned.join(' and ')}, and the API server rejects the result: ${message}`,
      fix: "Make the chart's change to that part by hand first, with `kubectl edit`, or keep that part in the chart.",
    }
  }
  const offer = recreateOffer(change, `The apply cannot clear ${listOf(atFault)}.`)
  const patch = clearingPatch(change, atFault)
  const byHand =
    patch &&
    kubectlCommand(
      context,
      'patch',
      change.id,
      '--type=merge',
      `--field-manager=${STEP_MANAGER}`,
      `--patch=${JSON.stringify(patch)}`,
    )
  const orRecreate = offer ? ', or use the remedy `recreate`' : ''
  return {
    severity: 'error',
    message: `The apply leaves ${listOf(atFault)} otherwise than the chart has it, and the API server rejects the result: ${message}`,
    fix: byHand
      ? `Clear it with one patch${orRecreate}:\n${byHand}`
      : `Make the chart's change to that part by hand first${orRecreate}.`,
    offers: offer && [offer],
  }
}

/**
 * Returns a merge patch that clears the leftover field, and in the same write sets the `type` beside it that rules it
 * out.
 */
function clearingPatch({ desired }: Change, atFault: string[]): unknown {
  const [field = '', ...others] = atFault
  const steps = field.split('.')
  const type = textAt(desired?.manifest, [...steps.slice(0, -1), 'type'])
  if (others.length > 0 || field.includes('[') || !type || valueAt(desired?.manifest, steps) !== undefined)
    return undefined
  return steps
    .slice(0, -1)
    .reduceRight<object>((child, key) => ({ [key]: child }), { type, [steps.at(-1) ?? '']: null })
}
