import lt from 'semver/functions/lt.js'
import valid from 'semver/functions/valid.js'
import type { ChangeRule } from '../rule.ts'
import { eachRelease } from '../rule.ts'

export const chartDowngrade: ChangeRule = {
  id: 'chart-downgrade',
  needsCluster: true,
  check: eachRelease(({ action, chart, previousChart }) => {
    const [from, to] = [valid(previousChart?.version), valid(chart?.version)]
    // Several vendors have a chart called `redis`, each with versions of its own.
    const isSameChart =
      chart?.name === previousChart?.name &&
      (!chart?.home || !previousChart?.home || chart.home === previousChart.home)
    if (action !== 'upgrade' || !isSameChart || !from || !to || !lt(to, from)) return undefined
    return {
      severity: 'warning',
      message: `Its chart goes from ${from} back to ${to}`,
      fix: 'Check that this checkout is not older than the cluster. Many programs cannot read what their newer versions have stored.',
    }
  }),
}
