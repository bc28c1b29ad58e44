import { createApplierLookup } from '../../repair/next-applier.ts'
import { scan } from '../../repair/scan.ts'
import { readStuckApplications } from '../../repair/stuck-applications.ts'
import { connect } from '../connect.ts'
import type { Host } from '../host.ts'
import { scanText } from '../output/scan.ts'
import { renderIfNamed, type SelectionFlags, selectionOf } from '../selection.ts'

export async function run(host: Host, flags: SelectionFlags): Promise<number> {
  const session = await connect(host, flags)
  const lookUpApplier = createApplierLookup(session, {
    rendered: await renderIfNamed(session),
    manager: flags.manager,
  })
  const report = await scan({ ...session, lookUpApplier }, selectionOf(flags))
  const stuckApplications = await readStuckApplications(session, selectionOf(flags))
  host.terminal.result({ ...report, stuckApplications }, (paint) =>
    scanText(report, paint, stuckApplications),
  )
  if (!report.complete) return 1
  return report.objects.length + stuckApplications.length > 0 ? 2 : 0
}
