import { defaultHelmfile } from '../../clients/helmfile/project.ts'
import { rollback } from '../../commands/rollback/rollback.ts'
import { loadModules } from '../../plan/modules/load.ts'
import { readProjectFile } from '../../plan/modules/project-file.ts'
import { connect } from '../connect.ts'
import { refuseReleaseVariables } from '../helm-variables.ts'
import type { Host } from '../host.ts'
import { withProcessPinned } from '../pin-process.ts'
import { conclude, type RunFlags, runOptionsOf } from '../start-run.ts'

export async function run(
  host: Host,
  flags: RunFlags & { wait: boolean },
  [runId]: string[],
): Promise<number> {
  refuseReleaseVariables(host.env)
  const ofProject = await readProjectFile(defaultHelmfile(host.env), host.env.HELMFILE_ENVIRONMENT)
  const options = { ...runOptionsOf(host, flags), ofProject, command: 'rollback' as const }
  const { upgrades } = await loadModules(flags.upgrades, host.signal)
  const session = await connect(host, flags)
  const result = await withProcessPinned(session, () =>
    rollback(session, { ...options, upgrades, runId, mayWait: flags.wait }),
  )
  return conclude(host, flags, result)
}
