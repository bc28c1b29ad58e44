// What blocks an `up` because the version that it records would say more than the cluster has.

import semver from 'semver'
import type { Finding } from '../../plan/model/finding.ts'
import type { Modules } from '../../plan/modules/load.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import { listOf, shellCommand } from '../../util/text.ts'
import { type PendingWork, pendingUpgrades } from '../pending-work.ts'

/** A ledger has one version, so a second environment would find its modules done. */
export function otherEnvironment(
  { environment: recorded, version }: Ledger,
  environment: string | null,
): Finding[] {
  if (!recorded || !environment || recorded === environment) return []
  return [
    {
      rule: 'other-environment',
      severity: 'error',
      message: `The deployed version, ${version}, is on record for environment ${recorded}, and this run is for environment ${environment}`,
      fix: `Give each environment a ledger of its own, as with --state-namespace ${shellCommand([`shipstep-${environment}`])} and --from. If the environment has only been renamed, pass --accept other-environment.`,
      isAcceptable: true,
    },
  ]
}

/** A checkout's charts go with its newest module, whatever --to says. */
export function newerModule({ upgrades, arePackaged }: Modules, { to }: PendingWork): Finding[] {
  if (arePackaged || !to) return []
  const isPrereleaseOf = (version: string): boolean =>
    semver.coerce(version)?.version === semver.coerce(to)?.version
  const newer = pendingUpgrades(upgrades, to)
    .map(({ version }) => version)
    .filter((it) => !isPrereleaseOf(it))
  if (newer.length === 0) return []
  return [
    {
      rule: 'newer-module',
      severity: 'error',
      message: `This checkout has module ${listOf(newer)}, so a sync to ${to} would deploy the newer charts without that module's steps`,
      fix: `Leave out --to, or run this from the checkout of ${to}. If the charts here are those of ${to}, pass --accept newer-module.`,
      isAcceptable: true,
    },
  ]
}
