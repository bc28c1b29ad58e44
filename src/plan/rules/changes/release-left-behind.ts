import { releaseId } from '../../../objects/helm-metadata.ts'
import { namespacedName } from '../../../objects/object.ts'
import type { ChangeRule } from '../rule.ts'

export const releaseLeftBehind: ChangeRule = {
  id: 'release-left-behind',
  needsCluster: true,
  check: ({ leftBehind }) =>
    leftBehind.map((release) => ({
      severity: 'warning',
      object: releaseId(release),
      message: release.movedTo
        ? `Release ${namespacedName(release)} is deployed and is not in the helmfile, which installs a second, empty one as ${namespacedName(release.movedTo)}`
        : `Release ${namespacedName(release)} is no longer in the helmfile, but is still deployed`,
      fix: `${release.movedTo ? 'If it was meant to move, keep its namespace, or move its data first. ' : ''}To uninstall it, list it with \`installed: false\` for one sync. If another helmfile has it now, sync that one with shipstep.`,
    })),
}
