import { accessSync, constants, statSync } from 'node:fs'
import { delimiter, resolve } from 'node:path'
import { stripVTControlCharacters } from 'node:util'
import { helmfileVariables } from '../clients/helmfile/project.ts'
import { withPinnedEnv } from '../clients/kube/child-env.ts'
import type { ObjectId } from '../objects/object.ts'
import { readIsLocked } from '../state/lock/lease.ts'
import type { Session } from '../state/session.ts'
import { describeExit, runChild } from '../util/child.ts'
import { ShipstepError } from '../util/errors.ts'
import { withTimestamp } from '../util/log.ts'
import { poll } from '../util/time.ts'
import { formatDuration } from '../util/units.ts'
import { type BaselineLookup, fingerprintOf } from './baseline.ts'
import type { Health } from './health.ts'
import type { Assessment } from './snapshot.ts'

/** One of the user's own commands from shipstep.yaml, for what the API cannot show. */
export interface Check {
  name: string
  run: [program: string, ...args: string[]]
  /** The time limit of one attempt, if the check has its own. */
  timeoutMs?: number
  /** The folder of shipstep.yaml, in which it runs. */
  folder: string
}

const DEFAULT_TIMEOUT_MS = 120_000
const GRACE_MS = 5000
const OUTPUT = { lines: 10, characters: 2000, masked: 64 * 1024 }
const LOCKED: Health = { status: 'unknown', summary: 'it was not run beside a deploy', cause: 'locked' }

export function checkId({ name }: Check): ObjectId {
  return { group: '', kind: 'Check', namespace: '', name }
}

/** Refuses a check whose program is missing, which would otherwise pass for one that had failed before the run. */
export function requireCheckPrograms(checks: Check[] = [], { PATH = '' }: NodeJS.ProcessEnv): void {
  for (const { name, run, folder } of checks) {
    const [program] = run
    const isPath = program.includes('/')
    if ((isPath ? [''] : PATH.split(delimiter)).some((it) => isExecutable(resolve(folder, it, program))))
      continue
    const advice = program.includes(' ')
      ? 'A check has no shell, so give each word as an item of its own, as in `run: [helm, test, shop]`.'
      : `${isPath ? 'A path starts at the folder of shipstep.yaml' : 'Install it'}. To do without the checks, pass --no-verify.`
    throw new ShipstepError(
      `The check ${name} needs the program ${program}, which is ${isPath ? 'no executable file' : 'not on PATH'}`,
      advice,
    )
  }
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK)
    return statSync(path).isFile()
  } catch {
    return false
  }
}

interface CheckOptions {
  /** The verification's time limit, or 0 for none. An attempt gets no more than that. */
  timeoutMs: number
  /** How much of it is left. */
  leftMs?: number
  before?: BaselineLookup
  /** Whether a failure would fail the run. Only then is a check tried again. */
  counts?: (failed: Assessment) => boolean
}

/** Runs the checks in their order, since two of them may share what they test. Each gets at least one attempt. */
export async function runChecks(
  session: Session,
  checks: Check[],
  options: CheckOptions,
): Promise<Assessment[]> {
  const { timeoutMs, leftMs = 0, before, counts } = options
  const deadline = performance.now() + leftMs
  const assessments: Assessment[] = []
  for (const [index, check] of checks.entries()) {
    const id = checkId(check)
    const limitMs = check.timeoutMs ?? Math.min(DEFAULT_TIMEOUT_MS, timeoutMs || Infinity)
    const known = {
      release: '',
      id,
      fingerprint: fingerprintOf(check.name),
      before: before?.(id),
      restarts: [],
    }
    session.log.info(withTimestamp(`Running the check ${check.name}${before ? '' : ', for the baseline'}`))
    const isSettled = async (): Promise<boolean> => {
      const assessment: Assessment = {
        ...known,
        role: 'probe',
        health: await attempt(session, check, limitMs),
      }
      assessments[index] = assessment
      if (assessment.health.status !== 'failed' || !counts?.(assessment)) return true
      session.log.progress(withTimestamp(`Verifying: the check ${check.name}: ${assessment.health.summary}`))
      return false
    }
    await poll(isSettled, { timeoutMs: deadline - performance.now(), signal: session.signal() })
  }
  return assessments
}

async function attempt(session: Session, { run, folder }: Check, limitMs: number): Promise<Health> {
  const { kube, env, helmfile, secrets, access } = session
  // A check may write, as `helm test` does. `shipstep verify` takes no lock, but keeps out of the way of one.
  if (access.mode === 'write') await kube.untilMayWrite()
  else if (await readIsLocked(kube, session.stateNamespace)) return LOCKED
  // The check is given these, and may print them.
  const { token, password, 'client-key-data': key } = kube.context.user
  for (const credential of [token, password, key]) if (credential) secrets.add(credential)
  const [program, ...args] = run
  const result = await withPinnedEnv(kube.context, { ...env, ...helmfileVariables(helmfile) }, (pinned) =>
    runChild(program, args, {
      env: pinned,
      cwd: folder,
      signal: session.signal(),
      interrupt: 'group',
      graceMs: GRACE_MS,
      confinedTo: { ms: limitMs, characters: OUTPUT.masked },
    }),
  )
  if (result.exitCode === 0 && !result.hasTimedOut) return { status: 'healthy', summary: 'it has passed' }
  const summary = result.hasTimedOut
    ? `it took longer than its timeout of ${formatDuration(limitMs)}`
    : `it ${describeExit(result)}`
  // The output is masked before it is cut, since half a secret would not be recognised.
  const details = lastLinesOf(secrets.maskOutput(stripVTControlCharacters(result.stdout)))
  return { status: 'failed', summary, details, cause: result.hasTimedOut ? 'timed-out' : undefined }
}

function lastLinesOf(text: string): string[] {
  return text
    .slice(-OUTPUT.characters)
    .split(/[\r\n]/)
    .filter((line) => line.trim())
    .slice(-OUTPUT.lines)
}
