import { namespacedName } from '../../../objects/object.ts'
import { type ChangeRule, eachChange } from '../rule.ts'
import { kubectlCommand } from '../wording.ts'
import { recreateOffer } from './support/offers.ts'

export const hookExists: ChangeRule = {
  id: 'hook-exists',
  check: eachChange((change, _changeSet, context) => {
    const { id, hook, leftover } = change
    if (!hook || !leftover) return undefined
    const { failure } = leftover
    const outcome = failure
      ? `the hook will fail: ${failure}`
      : 'Helm will count it as done without running it'
    const offer = recreateOffer(change, 'It is left from an earlier run of the hook.')
    return {
      severity: 'error',
      message: `It exists, and is a hook of release ${namespacedName(hook.unit)} that Helm does not delete before it runs, so ${outcome}`,
      fix: offer
        ? `Add before-hook-creation to its delete policy, use the remedy \`recreate\`, or delete it with the command below.\n${kubectlCommand(context, 'delete', id)}`
        : 'Make it an ordinary template, or have the chart leave it out when it exists.',
      offers: offer && [offer],
      acceptIf: failure ? undefined : 'it need not run',
    }
  }),
}
