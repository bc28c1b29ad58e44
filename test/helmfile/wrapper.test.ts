import { execa } from 'execa'
import { expect, test } from 'vitest'
import { withHelmWrapper } from '../../src/helmfile/wrapper/server.ts'

/** Node is the stand-in for a Helm that takes this long. */
function runFor(milliseconds, lockRemainingMs) {
  const answer = async ({ run }) => ({ exitCode: await run(['-e', `setTimeout(() => {}, ${milliseconds})`]) })
  return withHelmWrapper(
    { helmBinary: process.execPath, verbs: ['upgrade'], answer, lockRemainingMs },
    (wrapper, env) => execa(wrapper, ['upgrade'], { env, detached: true, reject: false }),
  )
}

test('Helm runs to its end while the lock is held', async () => {
  expect((await runFor(700, () => 20_000)).exitCode).toBe(0)
})

test('a Helm that is stopped at its deadline is explained, though the lock turns out to be held', async () => {
  const remaining = [20_000]
  await expect(runFor(60_000, () => remaining.shift() ?? 1)).rejects.toThrow('nearly lost its lock')
})
