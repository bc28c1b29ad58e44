import { namespacedName } from '../../../objects/object.ts'
import { formatDuration } from '../../../util/units.ts'
import { isStuck } from '../../sources/helm/release.ts'
import { type ChangeRule, eachRelease } from '../rule.ts'
import { kubectlCommand } from '../wording.ts'

export const stuckRelease: ChangeRule = {
  id: 'stuck-release',
  check: eachRelease((release, _changeSet, context) => {
    const { history, action } = release
    // An uninstall and a rollback work from any state.
    if (!history || action !== 'upgrade' || !isStuck(history)) return undefined
    const { status, record, storage } = history.latest
    const age = formatDuration(context.now - Date.parse(record.creationTimestamp))
    const id = { ...storage, namespace: release.namespace, name: record.name }
    const isPending = status.startsWith('pending-')
    const advice = isPending
      ? 'Then delete the unfinished revision, which changes no object'
      : 'Then delete its last revision, which changes no object, and the next sync takes up what is left'
    return {
      severity: 'error',
      message: isPending
        ? `Release ${namespacedName(release)} has been ${status} for ${age}`
        : `Release ${namespacedName(release)} is ${status}, and has no revision from which Helm can upgrade`,
      fix: `Make sure that no Helm is still working on it. ${advice}:\n${kubectlCommand(context, 'delete', id)}`,
    }
  }),
}
