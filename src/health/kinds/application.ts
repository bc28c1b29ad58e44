import { type Application, autoSyncOf } from '../../clients/argocd/application.ts'
import {
  describeStatus,
  hasOnlyLeftovers,
  hasRunningOperation,
  isStatusCurrent,
  isSyncedAndHealthy,
} from '../../clients/argocd/status.ts'
import type { LiveObject } from '../../objects/object.ts'
import { withoutOutput } from '../events.ts'
import { failedHealth, type Health, type Observation } from '../health.ts'
import { GENERATION_NOT_OBSERVED } from './rollout.ts'

export function applicationHealth({ live }: Observation): Health {
  const application = live as LiveObject & Application
  const { sync, health, operationState } = application.status ?? {}
  const summary = `${sync?.status ?? 'Unknown'}, ${health?.status ?? 'Unknown'}`
  const details = describeStatus(application)
    .filter((line) => line !== summary)
    .map(withoutOutput)
  if (isSyncedAndHealthy(application)) return { status: 'healthy', summary }
  if (!isStatusCurrent(application)) return { status: 'progressing', summary: GENERATION_NOT_OBSERVED }
  if (hasRunningOperation(application))
    return { status: 'progressing', summary: `it is syncing: ${summary}`, details }

  if (health?.status === 'Degraded') return failedHealth(live, summary, details)
  if (health?.status === 'Suspended') return { status: 'not-rolled-out', summary }
  if (health?.status === 'Healthy' && hasOnlyLeftovers(application))
    return { status: 'not-rolled-out', summary: `it has objects that it does not prune: ${summary}` }
  if (sync?.status === 'OutOfSync' && !autoSyncOf(application))
    return { status: 'not-rolled-out', summary: `it does not sync by itself: ${summary}` }
  return sync?.status !== 'Synced' && /^(Failed|Error)$/.test(operationState?.phase ?? '')
    ? failedHealth(live, `its sync has failed: ${summary}`, details)
    : { status: 'progressing', summary, details }
}
