import { existsSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { runGit } from '../../src/clients/git.ts'

test('an abort also ends the programs that Git has started', { timeout: 60_000 }, async ({
  onTestFinished,
}) => {
  const folder = mkdtempSync(join(tmpdir(), 'shipstep-git-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const stop = new AbortController()
  const args = ['-c', 'alias.slow=!touch started; sleep 120; touch finished', 'slow']
  const running = runGit(folder, args, { env: { PATH: process.env.PATH }, signal: stop.signal })
  await expect.poll(() => existsSync(join(folder, 'started')), { timeout: 30_000 }).toBe(true)
  stop.abort(new Error('Interrupted'))
  await expect(running).rejects.toThrow('Interrupted')
  expect(existsSync(join(folder, 'finished'))).toBe(false)
})
