import { describe, expect, test } from 'vitest'
import { sleep } from '../../src/util/time.ts'
import { startFaultProxy } from '../support/fault-proxy.ts'
import { configMap } from '../support/objects.ts'
import { eventually, SHORT_LEASE, useSharedCluster } from '../support/scene.ts'

const newScene = useSharedCluster('outage')

/** An `apply` whose API server goes away at Helm's write for one release, while another's hook keeps noting. */
async function applyUntilPaused(fault, onTestFinished) {
  const scene = await newScene()
  for (const name of ['a', 'b']) scene.chart(name, [configMap(name)])
  const hooks = [
    {
      events: ['presync'],
      command: 'sh',
      args: ['-c', 'until [ -e go ]; do echo hook >> notes; sleep 0.2; done'],
    },
  ]
  scene.helmfile([{ name: 'a' }, { name: 'b', hooks }])
  const outage = { isOn: undefined }
  const proxy = await startFaultProxy(scene, ({ method, url }) => {
    if (method === 'PATCH' && /configmaps\/a\?(?!.*dryRun)/.test(url)) outage.isOn ??= true
    return outage.isOn ? fault : undefined
  })
  onTestFinished(proxy.stop)
  const running = scene.cli(`apply ${proxy.flag}`, { env: { ...SHORT_LEASE, TMPDIR: scene.folder } })
  let progress = ''
  running.stderr.on('data', (text) => (progress += text))
  await eventually(() => progress).toContain('The run pauses')
  await sleep(1500)
  const paused = scene.notes().length
  await sleep(1500)
  expect(scene.notes()).toHaveLength(paused)
  scene.write('go', '')
  return { scene, running, outage }
}

describe.concurrent('while the API server is away for longer than the lock lasts, a run pauses, hooks and all', () => {
  test.for(['reset-before', '503'])('and goes on after %s', async (fault, { onTestFinished }) => {
    const { scene, running, outage } = await applyUntilPaused(fault, onTestFinished)
    outage.isOn = false
    const { exitCode, all } = await running
    expect(exitCode, all).toBe(0)
    expect(await scene.alive('cm')).toEqual(['a', 'b'])
  })

  test('and writes no more if somebody has taken the lock. The next run goes on', async ({
    onTestFinished,
  }) => {
    const { scene, running, outage } = await applyUntilPaused('reset-before', onTestFinished)
    await scene.patch('lease/shipstep', { spec: { holderIdentity: null } }, `-n=${scene.state}`)
    outage.isOn = false
    expect(await running).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('lost its lock') })
    expect(await scene.alive('cm')).toEqual([])
    await scene.run('apply')
    expect(await scene.alive('cm')).toEqual(['a', 'b'])
  })
})
