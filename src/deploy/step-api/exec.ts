import { basename } from 'node:path'
import { helmfileVariables } from '../../clients/helmfile/project.ts'
import { withoutValues } from '../../clients/kube/api-error.ts'
import { withPinnedEnv } from '../../clients/kube/child-env.ts'
import type { StepContext } from '../../plan/modules/step-context.ts'
import type { Session } from '../../state/session.ts'
import { describeExit, runChild } from '../../util/child.ts'
import { ProgramError } from '../../util/errors.ts'

const GRACE_MS = 20_000

export function execTool({ kube, env, signal, helmfile, rehearsal }: Session): StepContext['exec'] {
  return async (program, args = [], { input } = {}) => {
    // Nobody can tell what a program will do, so it counts as a write.
    await kube.untilMayWrite()
    if (rehearsal && !rehearsal.allowsCommands) {
      rehearsal.withheld.push(`exec of ${program}`)
      return ''
    }
    // Pass the state values as arguments, since helmfile has no environment variable for them.
    const stateValues = basename(program) === 'helmfile' ? helmfile.stateValues : []
    const result = await withPinnedEnv(kube.context, { ...env, ...helmfileVariables(helmfile) }, (pinned) =>
      runChild(program, [...stateValues, ...args], {
        env: pinned,
        input,
        signal: signal(),
        interrupt: 'group',
        graceMs: GRACE_MS,
      }),
    )
    if (result.exitCode === 0) return result.stdout
    // The error shows neither the arguments nor the whole output, since kubectl, for one, prints the entire patch that
    // failed.
    const lastLine = withoutValues(result.stderr.trim().split('\n').at(-1) ?? '', true)
    throw new ProgramError(
      `${program} ${describeExit(result)}${lastLine && `\n  ${lastLine}`}`,
      'Fix the cause, and run this again.',
      { output: result.stderr },
    )
  }
}
