import { labelOf } from '../../helmfile/state.ts'
import type { ChangeRule } from '../rule.ts'
import { eachChange } from '../rule.ts'

/** When an atomic first install fails, Helm uninstalls it, along with what it has adopted. */
export const atomicAdoption: ChangeRule = {
  id: 'atomic-adoption',
  check: eachChange(({ desired, before, action }) => {
    if (desired?.origin !== 'template' || !before || action === 'recreate') return undefined
    const { release } = desired
    if (release.action !== 'install' || !release.settings.isAtomic) return undefined
    return {
      severity: 'error',
      message: `It already exists, and the atomic first install of ${labelOf(release)} would delete it on failure`,
      fix: 'Set `atomic: false` on the release until it has been installed once.',
      isAcceptable: true,
    }
  }),
}
