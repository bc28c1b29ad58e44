import { imageFaultOf } from '../../../objects/image.ts'
import { isBuiltIn } from '../../../objects/kinds.ts'
import type { Manifest } from '../../../objects/object.ts'
import { valueAt } from '../../../objects/value-at.ts'
import { containersIn, podSpecsOf, podTemplateOf, replicasOf } from '../../../objects/workload.ts'
import { distinctBy } from '../../../util/lists.ts'
import { asCreation, type Change } from '../../model/change.ts'
import { hooksToRun, previousHook } from '../../model/unit.ts'
import { type ChangeRule, locationOf, type RuleVerdict } from '../rule.ts'

// An operator fills these in, as in {{inputs.image}}, $(params.image) or ${IMAGE}.
const PLACEHOLDER = /[{$]/

export const invalidImage: ChangeRule = {
  id: 'invalid-image',
  check: (changeSet) => [
    ...changeSet.changes.flatMap((it) =>
      it.desired && it.action !== 'none' ? verdictsOn(it, it.before) : [],
    ),
    ...hooksToRun(changeSet).flatMap((hook) =>
      verdictsOn(asCreation(hook), previousHook(hook.unit, hook.id)),
    ),
  ],
}

function verdictsOn(change: Change, old: Manifest | undefined): RuleVerdict[] {
  const workload = change.after ?? change.desired?.manifest
  if (!workload) return []
  const isCertain =
    podTemplateOf(workload) && replicasOf(workload) > 0 && !valueAt(workload, ['spec', 'suspend'])
  const had = old ? imagesOf(old).map(({ image }) => image) : []
  return distinctBy(imagesOf(workload), ({ image }) => image).flatMap(({ name, image }) => {
    const fault = imageFaultOf(image)
    if (!fault || had.includes(image) || (!isBuiltIn(change.id.group) && PLACEHOLDER.test(image))) return []
    return {
      ...locationOf(change),
      severity: isCertain ? 'error' : 'warning',
      message: `The image ${JSON.stringify(image)}${name ? ` of its container ${name}` : ''} cannot be parsed, since ${fault}. Its Pods would fail with InvalidImageName`,
      fix: 'Set the values that the chart builds it from, such as image.tag, and put a tag of digits in quotes.',
      acceptIf: 'a webhook replaces that image',
    }
  })
}

/** A blank image is left out, since OpenShift's triggers and many operators fill that in. */
function imagesOf(object: Manifest): { name: unknown; image: string }[] {
  return podSpecsOf(object)
    .flatMap(containersIn)
    .flatMap(({ name, image }) => (typeof image === 'string' && image.trim() ? { name, image } : []))
}
