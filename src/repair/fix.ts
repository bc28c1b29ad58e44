import pLimit from 'p-limit'
import { type Access, DEFAULT_CONCURRENCY } from '../state/session/session.ts'
import { ShipstepError } from '../util/errors.ts'
import { repairBatch } from './repair.ts'
import type { FixOptions, FixReport, RepairResult } from './results.ts'
import { largestFirst, type Scanner } from './scan.ts'
import { picker } from './selection.ts'
import { sweep } from './sweep.ts'

/** Repairs each page's findings while the next page is fetched. A dry run only plans. */
export async function fix(scanner: Scanner, access: Access, options: FixOptions): Promise<FixReport> {
  const { kube, log } = scanner
  const { manager, atRisk = 'keep', concurrency = DEFAULT_CONCURRENCY } = options
  if (!['keep', 'prune', 'fail'].includes(atRisk)) {
    throw new ShipstepError(`atRisk cannot be "${atRisk}"`, 'Choose keep, prune or fail.')
  }
  const discovery = await kube.discover()
  const repairer = {
    ...scanner,
    discovery,
    access,
    manager,
    atRisk,
    limit: pLimit(concurrency),
    isWanted: picker(options),
  }
  const objects: RepairResult[] = []
  const coverage = await sweep({ kube, discovery, log, listsAtOnce: 1 }, options, async (picked) => {
    objects.push(...(await repairBatch(repairer, picked)))
  })
  return { ...coverage, atRisk, objects: objects.sort(largestFirst) }
}
