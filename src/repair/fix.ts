import pLimit from 'p-limit'
import { ShipstepError } from '../errors.ts'
import type { AtRiskPolicy } from '../fields/at-risk.ts'
import type { Access } from '../session/session.ts'
import { DEFAULT_CONCURRENCY } from '../session/session.ts'
import { type RepairResult, repairBatch } from './repair.ts'
import { largestFirst, type Scanner } from './scan.ts'
import { picker, type Selection } from './selection.ts'
import { type Coverage, sweep } from './sweep.ts'

export interface FixOptions extends Selection {
  /** The field manager that applies these objects next. The default is worked out for each. */
  manager?: string
  /** The default is `keep`. */
  atRisk?: AtRiskPolicy
  /** How many objects are patched at once. The default is 8. */
  concurrency?: number
}

export interface Repairs {
  atRisk: AtRiskPolicy
  objects: RepairResult[]
}

export interface FixReport extends Coverage, Repairs {}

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
