import { mkdir } from 'node:fs/promises'
import { type ChildOptions, type ChildResult, describeExit, runChild } from '../../util/child.ts'
import { ProgramError, ShipstepError } from '../../util/errors.ts'
import { isInPrivateFolder, withPrivateFolder } from '../../util/temporary.ts'
import { maskSecretFlags } from '../helm/flags.ts'
import { type Interception, withHelmWrapper } from '../helm/wrapper/server.ts'
import { withoutValues } from '../kube/api-error.ts'
import { withPinnedEnv } from '../kube/child-env.ts'
import type { PinnedContext } from '../kube/kubeconfig.ts'
import type { DeclaredRelease } from './state.ts'

/** How helmfile is called: which files, for which cluster. */
export interface Invocation {
  file: string
  environment: string
  selectors: string[]
  helmBinary: string | undefined
  /**
   * The value of `--kube-context`, for `.Release.KubeContext`. It overrides a release's own context, so it is set only
   * after those are checked.
   */
  kubeContext?: string
  /** `--state-values-set` and the like, which every helmfile command takes. */
  stateValues: string[]
  skipDeps: boolean
  /** `--include-needs` or its transitive form, for the commands that take them. */
  needs: string[]
  /** The cluster, or undefined if helmfile must reach none. */
  context: PinnedContext | undefined
  env: NodeJS.ProcessEnv
}

/** A fault in the helmfile or its charts, rather than in how shipstep was called. */
export class HelmfileError extends ProgramError {}

// An atomic release rolls back when it is interrupted, which may take Helm's whole default timeout.
export const HELM_GRACE_MS = 6 * 60_000
const ERROR_LINES = 25

export function globalArgs(invocation: Invocation): string[] {
  const { file, environment, selectors, helmBinary, kubeContext, stateValues, skipDeps } = invocation
  return [
    `--file=${file}`,
    `--environment=${environment}`,
    ...(helmBinary ? [`--helm-binary=${helmBinary}`] : []),
    ...(kubeContext ? [`--kube-context=${kubeContext}`] : []),
    ...selectors.map((selector) => `--selector=${selector}`),
    ...stateValues,
    ...(skipDeps ? ['--skip-deps'] : []),
    // Without this flag, the files of helmfile.d run side by side, and go on after one has failed.
    '--sequential-helmfiles',
  ]
}

/** Runs a helmfile command on the pinned cluster, and gives its output. */
export async function runHelmfile(
  invocation: Invocation,
  args: string[],
  { signal, input, onLine }: Pick<ChildOptions, 'signal' | 'input' | 'onLine'>,
): Promise<string> {
  const { HELMFILE_TEMPDIR, CHARTIFY_TEMPDIR, ...env } = invocation.env
  const run = (TMPDIR: string): Promise<ChildResult> =>
    withPinnedEnv(invocation.context, { ...env, TMPDIR }, (pinned) =>
      runChild('helmfile', [...globalArgs(invocation), '--no-color', ...args], {
        env: pinned,
        signal,
        input,
        onLine: onLine && ((line) => onLine(redactLine(line))),
        interrupt: 'leader',
        graceMs: HELM_GRACE_MS,
      }),
    )
  if (HELMFILE_TEMPDIR) await mkdir(HELMFILE_TEMPDIR, { recursive: true })
  // helmfile writes the decrypted values to its temporary folder, and cannot remove them if it is killed.
  const result = await withPrivateFolder('helmfile', run, HELMFILE_TEMPDIR || undefined)
  if (result.exitCode === 0) return result.stdout
  throw explainFailure(invocation, args[0] ?? '', result, onLine !== undefined)
}

/** Whether helmfile has made this file for one command, and will delete it. */
export function isInHelmfilesTemporaryFolder(path: string): boolean {
  return isInPrivateFolder('helmfile', path)
}

/** Runs a helmfile command whose calls of Helm go through shipstep. */
export function runInterceptedHelmfile(
  invocation: Invocation,
  args: string[],
  interception: Interception,
  options: Parameters<typeof runHelmfile>[2],
): Promise<string> {
  return withHelmWrapper(interception, (helmBinary, env) =>
    runHelmfile({ ...invocation, helmBinary, env: { ...invocation.env, ...env } }, args, options),
  )
}

/** helmfile exits 3 for an unknown environment, for a selector without a match, and for an unknown flag. */
export function explainFailure(
  { file, environment, selectors }: Pick<Invocation, 'file' | 'environment' | 'selectors'>,
  command: string,
  result: ChildResult,
  isSync: boolean,
): ShipstepError {
  const unknownFlag = /^(?:Error: )?(unknown (?:flag|command).*)/m.exec(result.stderr)?.[1]
  if (result.exitCode === 3 && result.stderr.includes('no releases found that matches specified selector')) {
    // `build` prints each state file that knows the environment, even if nothing in it is selected.
    if (command === 'build' && result.stdout.trim() === '') {
      return new ShipstepError(`${file} has no environment "${environment}"`, 'Check --environment.')
    }
    const selection = selectors.length > 0 ? ` that matches ${selectors.join(' or ')}` : ''
    return new ShipstepError(
      `${file} has no enabled release${selection} in environment "${environment}"`,
      'Check --release-selector and --environment.',
    )
  }
  if (result.exitCode === 3 && unknownFlag) {
    return new ShipstepError(`This helmfile is too old: ${unknownFlag}`, 'Install helmfile 1.3 or later.')
  }
  if (/executable file not found|fork\/exec .*no such file/.test(result.stderr) && !isSync) {
    const program = /exec: "(.+?)"|fork\/exec (.+?):/.exec(result.stderr)?.slice(1).find(Boolean)
    return new ShipstepError(
      `helmfile cannot find ${program}`,
      'Install it. Helm can also be named with --helm-binary.',
    )
  }
  return toHelmfileError(
    `helmfile ${command}`,
    result,
    isSync ? extractFailure(result.stderr) : result.stderr,
  )
}

/** Extracts what failed and its output from helmfile's stderr, without Helm's arguments or the earlier releases. */
function extractFailure(output: string): string {
  const parts = output.match(
    /(?<=failed processing )release \S+: hook\[.*?\]: command `.*?` failed|(?<=^ *COMBINED OUTPUT:\n)(?: .*\n?|\n(?= ))+/gm,
  )
  const lines = parts?.flatMap((part) => part.split('\n')).map((line) => line.trim())
  // Helm 4 logs its error before it prints it.
  return lines
    ? [...new Set(lines)].filter((line) => !/^level=WARN msg="\w+ failed"/.test(line)).join('\n')
    : output
}

export function toHelmfileError(subject: string, result: ChildResult, shown = result.stderr): HelmfileError {
  const output = shown
    .split('\n')
    .filter((line) => line.trim())
    .slice(-ERROR_LINES)
    .map(redactLine)
  return new HelmfileError(
    [`${subject} ${describeExit(result)}`, ...output].join('\n  '),
    'Fix what it reports above, and run this again.',
    { output: result.stderr },
  )
}

/**
 * Masks a line of helmfile's output. On a failure it lists Helm's arguments, and Helm repeats the values that the API
 * server quotes.
 */
function redactLine(line: string): string {
  return withoutValues(maskSecretFlags(line), line.includes('Secret'))
}

/**
 * Adds selectors so that helmfile sees only these releases. The user's selectors are kept, since they may exclude a
 * namesake, unless needs are included, which would not match them.
 */
export function selectOnly(
  invocation: Invocation,
  releases: Pick<DeclaredRelease, 'name' | 'declaredNamespace'>[],
): Invocation {
  const given = invocation.needs.length > 0 || invocation.selectors.length === 0 ? [''] : invocation.selectors
  const selectors = releases.flatMap(({ name, declaredNamespace: namespace }) =>
    given.map((selector) =>
      [selector, `name=${name}`, namespace && `namespace=${namespace}`].filter(Boolean).join(','),
    ),
  )
  return { ...invocation, selectors, needs: [] }
}
