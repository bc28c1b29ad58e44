import { expect } from 'vitest'
import { signalChild } from '../../src/util/signal-process.ts'
import { startFaultProxy } from './fault-proxy.ts'

/** Runs a command, and kills it just before the first write for which `isFatal` holds. Then frees its lock. */
export async function killBefore(scene, command: string, isFatal) {
  let isDead = false
  const proxy = await startFaultProxy(scene, (request) => {
    if (isDead) return 'reset-before'
    if (request.method === 'GET' || request.url.includes('dryRun') || !isFatal(request)) return undefined
    isDead = true
    signalChild(running, 'SIGKILL')
    return 'reset-before'
  })
  const running = scene.cli(`${command} ${proxy.flag}`, { env: { TMPDIR: scene.folder } })
  const { signal, all } = await running
  proxy.stop()
  expect(signal, all).toBe('SIGKILL')
  await scene.patch('lease/shipstep', { spec: { holderIdentity: null } }, `-n=${scene.state}`)
}
