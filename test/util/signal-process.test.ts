import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import glob from 'fast-glob'
import { expect, test } from 'vitest'
import { signalChild, signalProcess } from '../../src/util/signal-process.ts'

// Signal 0 only asks whether a process exists, so a broken guard would harm nothing here.
test.each([0, -0, 1, -1, Number(''), Number('x'), 2.5, undefined])('the process id %s is refused', (pid) => {
  expect(() => signalProcess(pid, 0)).toThrow('is not the id of a process')
})

test('a child gets the signal, and its own group can be named', async () => {
  const child = spawn('sleep', ['600'])
  signalChild(child, 'SIGTERM')
  expect(await once(child, 'exit')).toEqual([null, 'SIGTERM'])
  expect(signalProcess('own-group', 0)).toBe(true)
})

test('no other file sends a signal', () => {
  const files = glob.sync('{src,test,bench,demo,upgrades}/**/*.{ts,mjs,cjs}')
  const senders = files.filter((file) => /\.kill\(|['"`]p?kill['"`]/.test(readFileSync(file, 'utf8')))
  expect(senders).toEqual(['src/util/signal-process.ts'])
})
