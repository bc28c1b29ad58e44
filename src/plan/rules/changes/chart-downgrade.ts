import lt from 'semver/functions/lt.js'
import valid from 'semver/functions/valid.js'
import { applicationId } from '../../../clients/argocd/application.ts'
import { releaseId } from '../../../objects/helm-metadata.ts'
import { isApplicationUnit } from '../../sources/argocd/unit.ts'
import { isRelease } from '../../sources/helm/release.ts'
import type { ChangeRule } from '../rule.ts'

export const chartDowngrade: ChangeRule = {
  id: 'chart-downgrade',
  needsCluster: true,
  check: ({ units }) =>
    units
      .filter((it) => isRelease(it) || isApplicationUnit(it))
      .flatMap((unit) => {
        const { action, chart, previousChart } = unit
        const [from, to] = [valid(previousChart?.version), valid(chart?.version)]
        // Compare the name and home too, since several vendors have a chart called `redis`, each with versions of its
        // own.
        const isSameChart =
          chart?.name === previousChart?.name &&
          (!chart?.home || !previousChart?.home || chart.home === previousChart.home)
        if (action !== 'upgrade' || !isSameChart || !from || !to || !lt(to, from)) return []
        return {
          severity: 'warning',
          object: isRelease(unit) ? releaseId(unit) : applicationId(unit),
          message: `Its chart goes from ${from} back to ${to}`,
          fix: 'Check that this checkout is not older than the cluster. Many programs cannot read what their newer versions have stored.',
        }
      }),
}
