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
])('one that %s is ended once the lock is lost', async (_, script) => {
  const remaining = [20_000]
  const result = await withWatchdog(
    clock(() => remaining.shift()),
    () => shell(script),
  )
  expect(result.exitCode).toBeUndefined()
})

test.each([
  ['goes on once it is renewed', 20_000, 'done'],
  ['never runs again if it is lost', undefined, ''],
])('one is paused while the lock may have expired, and %s', async (_, afterwards, stdout) => {
  let remaining: number | undefined = 0
  const running = withWatchdog(
    clock(() => remaining),
    () => shell(`sleep 2.${afterwards ?? 1}; echo done`),
  )
  const state = async () =>
    (await shell(`ps -eo stat=,args= | grep '^T.*sleep 2.${afterwards ?? 1}$'`)).stdout
  await eventually(state).toMatch(/^T/)
  remaining = afterwards
  expect((await running).stdout).toBe(stdout)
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
