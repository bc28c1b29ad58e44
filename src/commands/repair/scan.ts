import { createApplierLookup } from '../../repair/next-applier.ts'
import type { FixOptions, ScanReport } from '../../repair/results.ts'
import { scan } from '../../repair/scan.ts'
import { readStuckApplications, type StuckApplication } from '../../repair/stuck-applications.ts'
import type { SessionConfig } from '../../state/session.ts'
import { connect } from '../connect.ts'
import { renderIfNamed } from './rendered.ts'

export interface ScanResult extends ScanReport {
  stuckApplications: StuckApplication[]
}

/** `scan`: finds the objects with a large last-applied annotation, and the Applications that cannot sync for one. */
export async function scanCluster(config: SessionConfig, options: FixOptions): Promise<ScanResult> {
  const session = await connect(config)
  const lookUpApplier = createApplierLookup(session, {
    rendered: await renderIfNamed(session),
    manager: options.manager,
  })
  const report = await scan({ ...session, lookUpApplier }, options)
  return { ...report, stuckApplications: await readStuckApplications(session, options) }
}
