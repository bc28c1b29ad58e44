import { isApplyBy, KUBECTL } from '../../../objects/fields/managers.ts'
import { listOf } from '../../../util/text.ts'
import { crdDowngrades } from '../../diff/crd-usage.ts'
import { type Change, type Conflict, isChangedByManifest } from '../../model/change.ts'
import { isCrdAppliedByKubectl } from '../../sources/helm/hand-over.ts'
import { isRelease } from '../../sources/helm/release.ts'
import { type ChangeRule, eachChange, type RuleVerdict } from '../rule.ts'
import { listOfPaths } from '../wording.ts'
import { recreateOffer } from './support/offers.ts'

export const applyConflict: ChangeRule = {
  id: 'apply-conflict',
  check: eachChange((change) => change.conflicts.flatMap((conflict) => verdictOn(change, conflict))),
}

function verdictOn(change: Change, { manager, paths }: Conflict): RuleVerdict[] {
  const { refusal, before } = change
  const isHelms = isRelease(change.desired?.unit)
  const source = isHelms ? 'chart' : 'manifest'
  const message = paths.every((path) => isChangedByManifest(change, path))
    ? `The ${source} changes ${listOfPaths(paths)}, which "${manager}" owns`
    : `The ${source} differs from the live object in ${listOfPaths(paths)}, which "${manager}" owns`
  if (!isHelms)
    return [
      {
        severity: 'error',
        message,
        fix: 'Give the manifest the live value, or apply it with --force-conflicts.',
      },
    ]
  // Say nothing if forcing the conflict would only hit an immutable field, as when a claim that somebody has grown would
  // shrink.
  if (refusal?.reason === 'immutable' && !recreateOffer(change, '')) return []
  const lacks = manager === KUBECTL && isCrdAppliedByKubectl(change) ? crdDowngrades(change) : []
  if (lacks.length > 0) {
    return [
      {
        severity: 'error',
        message: `${message}. The chart's copy looks older than the live CRD, as it lacks ${listOf(lacks)}`,
        fix: 'Use a newer chart, or leave the CRD as it is with --skip-crds.',
        offers: [
          {
            do: 'overwrite',
            why: "The chart's copy replaces the one that kubectl applied.",
            caution: `The CRD loses ${listOf(lacks)}.`,
          },
        ],
      },
    ]
  }
  const undo =
    manager === KUBECTL && before?.metadata.managedFields?.some((entry) => isApplyBy(entry, KUBECTL))
      ? ' If `shipstep fix` gave it to kubectl, `shipstep restore` takes that back.'
      : ''
  return [
    {
      severity: 'error',
      message,
      fix: `Give the chart the live value, or take the field out of the chart.${undo} Or let the chart win: everywhere with --force-conflicts, or on this object with the remedy \`overwrite\`.`,
      offers: [
        {
          do: 'overwrite',
          why: `The chart wins ${listOfPaths(paths, 3)}.`,
          caution: `It undoes what "${manager}" has set.`,
        },
      ],
    },
  ]
}
