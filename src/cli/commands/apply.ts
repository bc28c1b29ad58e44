import type { Host } from '../host.ts'
import type { RunFlags } from '../start-run.ts'
import { sync } from './sync.ts'

export function run(host: Host, flags: RunFlags): Promise<number> {
  return sync(
    host,
    { ...flags, changedOnly: true, verify: flags.verify ?? true, runsPreapply: true },
    'apply',
  )
}
