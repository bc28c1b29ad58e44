import { refuseThreeWayDiff } from '../helm-variables.ts'
import type { Host } from '../host.ts'
import type { RunFlags } from '../start-run.ts'
import { sync } from './sync.ts'

export function run(host: Host, flags: RunFlags): Promise<number> {
  refuseThreeWayDiff(host.env)
  // To helmfile, --concurrency is a limit on releases.
  return sync(host, { ...flags, syncConcurrency: flags.syncConcurrency ?? flags.concurrency }, 'apply')
}
