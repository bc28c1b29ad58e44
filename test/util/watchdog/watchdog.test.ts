import { expect, test } from 'vitest'
import { runChild } from '../../../src/util/child.ts'
import { signalProcess } from '../../../src/util/signal-process.ts'
import { withWatchdog } from '../../../src/util/watchdog/watchdog.ts'
import { eventually } from '../../support/scene.ts'

const shell = (script) =>
  runChild('sh', ['-c', script], { env: process.env, signal: undefined, interrupt: 'group', graceMs: 0 })

const clock = (remainingMs) => ({ remainingMs, killAfterMs: 600 })

test('a program runs to its end while the lock is held', async () => {
  const result = await withWatchdog(
    clock(() => 20_000),
    () => shell('sleep 0.7; echo done'),
  )
  expect(result).toMatchObject({ exitCode: 0, stdout: 'done' })
})

test.each([
  ['heeds the signal', 'sleep 600'],
  ['ignores the signal', 'trap "" TERM; sleep 600'],
])('one that %s is stopped at the deadline, and that is explained', async (_, script) => {
  const remaining = [20_000]
  const running = withWatchdog(
    clock(() => remaining.shift() ?? 1),
    () => shell(script),
  )
  await expect(running).rejects.toThrow('nearly lost its lock')
})

test('what a program leaves in the background lives until the lock is given up, and no longer', async () => {
  const pid = await withWatchdog(
    clock(() => 20_000),
    async () => {
      const left = Number((await shell('sleep 600 >/dev/null 2>&1 & echo $!')).stdout)
      await shell('sleep 0.3')
      expect(signalProcess(left, 0)).toBe(true)
      return left
    },
  )
  await eventually(async () => (await shell(`ps -o stat= -p ${pid}`)).stdout).toMatch(/^Z?$/)
})
