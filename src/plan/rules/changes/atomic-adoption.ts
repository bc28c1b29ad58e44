import { namespacedName } from '../../../objects/object.ts'
import { settingsOf } from '../../sources/helm/release.ts'
import { type ChangeRule, eachChange } from '../rule.ts'

/** When an atomic first install fails, Helm uninstalls it, and only the gate then saves what it has adopted. */
export const atomicAdoption: ChangeRule = {
  id: 'atomic-adoption',
  check: eachChange(({ desired, before, action, wasSpared }) => {
    if (desired?.origin !== 'template' || !before || action === 'recreate' || wasSpared) return undefined
    const { unit } = desired
    if (unit.action !== 'install' || !settingsOf(unit).isAtomic) return undefined
    return {
      severity: 'error',
      message: `It already exists, and Helm would go to delete it if the atomic first install of ${namespacedName(unit)} failed`,
      fix: 'Set `atomic: false` on the release until it has been installed once.',
      isAcceptable: true,
    }
  }),
}
