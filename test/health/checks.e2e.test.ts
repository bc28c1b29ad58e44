import { describe, expect, test } from 'vitest'
import { signalChild, signalProcess } from '../../src/util/signal-process.ts'
import { configMap, secret } from '../support/objects.ts'
import { eventually, useSharedCluster } from '../support/scene.ts'
import { installed } from './support.ts'

const newScene = useSharedCluster('checks')
const APPLY = 'apply --verify --settle 0 --verify-timeout 3s'
const TOKEN = 'a-well-kept-secret'
const site = (state) => [configMap('site', { state }), secret('key', { TOKEN })]

/** The check `front` passes while the ConfigMap says `up`, and notes each run. */
async function sceneWithCheck(state: string) {
  const scene = await newScene()
  await installed(scene, site(state))
  scene.write(
    'bin/front',
    `#!/bin/sh
     state=$(kubectl -n ${scene.namespace} get configmap site -o 'jsonpath={.data.state}')
     echo "$state" >> notes
     seq 5000; echo "$1: $state, with ${TOKEN}"
     case $state in up*) ;; *) exit 7 ;; esac`,
  )
  scene.write('shipstep.yaml', { checks: [{ name: 'front', run: ['bin/front', '$(id); *'], timeout: '5m' }] })
  return scene
}

const checkOf = ({ health }) => health.find(({ kind }) => kind === 'Check')
const stateOf = async (scene) => (await scene.get('configmap/site')).data.state

describe.concurrent('the checks of shipstep.yaml', () => {
  test('a plan lists them and runs none, and a deploy runs them before and after', async () => {
    const scene = await sceneWithCheck('up')
    scene.chart('app', site('up again'))
    const { stdout } = await scene.run('plan', 0, { env: { SHIPSTEP_VERIFY: undefined } })
    expect(stdout).toContain(`Checks that will run: front (bin/front '$(id); *')`)
    expect(scene.notes()).toEqual([])
    expect(checkOf(await scene.json(APPLY))).toMatchObject({
      name: 'front',
      status: 'healthy',
      before: 'healthy',
    })
    await scene.run(APPLY)
    expect(scene.notes()).toEqual(['up', 'up again'])
  })

  test('one that the deploy breaks fails it, also on a retry, and the fix rolls back to what worked', async () => {
    const scene = await sceneWithCheck('up')
    scene.chart('app', site('down'))
    const { message } = checkOf(await scene.json(APPLY, 1))
    expect(message).toMatch(/^it failed with exit code 7\n4992\n[\d\n]+\$\(id\); \*: down, with \(masked\)$/)
    expect(JSON.stringify(await scene.ledger())).not.toContain('down, with')
    expect((await scene.run(APPLY, 1)).stdout).toContain('Failed: Check front\n')

    scene.chart('app', site('still down'))
    const report = await scene.json(`${APPLY} --rollback-on-failure`, 1)
    expect([report.outcome, checkOf(report.rollback).status]).toEqual(['rolled-back', 'healthy'])
    expect(await stateOf(scene)).toBe('up')
  })

  test('one that failed before runs once and warns, while `verify` excuses nothing', async () => {
    const scene = await sceneWithCheck('down')
    scene.chart('app', site('still down'))
    const { stdout } = await scene.run(`${APPLY} --verify-timeout 5m`)
    expect(stdout).toMatch(
      /Warning: unhealthy before this run.*\n {2}Check front: it failed with exit code 7/,
    )
    expect(scene.notes()).toEqual(['down', 'still down'])
    expect(checkOf(await scene.json('verify --settle 0 --verify-timeout 1s', 2)).status).toBe('failed')
  })

  test('one is tried until it passes, and `helm test` works as one', async () => {
    const scene = await newScene()
    await installed(scene, site('up'))
    scene.chart('app', site('up again'))
    const secondTryFails = ['sh', '-c', 'echo try >> notes; test $(grep -c . notes) != 2']
    const helmTest = ['helm', 'test', 'app', '--namespace', scene.namespace]
    scene.write('shipstep.yaml', {
      checks: [
        { name: 'late', run: secondTryFails },
        { name: 'chart', run: helmTest },
        { name: 'elsewhere', run: ['no-such-program'], environments: ['prod'] },
      ],
    })
    const { health } = await scene.json(`${APPLY} --verify-timeout 5m`)
    expect(health.map(({ name, status, before }) => [name, status, before])).toEqual([
      ['late', 'healthy', 'healthy'],
      ['chart', 'healthy', 'healthy'],
    ])
    expect(scene.notes()).toHaveLength(3)
    await scene.run('rollback')
    expect(await stateOf(scene)).toBe('up')
  })

  test("`verify` masks another release's secret in coloured output, and runs no check beside a deploy", async () => {
    const scene = await newScene()
    await installed(scene, site('up'))
    scene.chart('other', [configMap('other')])
    await scene.helm('helm', 'install other ./other')
    scene.helmfile([{ name: 'app' }, { name: 'other' }])
    const coloured = `printf '${TOKEN.replace('well', '\\033[1mwell')}'; exit 1`
    scene.write('shipstep.yaml', { checks: [{ name: 'front', run: ['sh', '-c', coloured], timeout: '1m' }] })
    const verify = `verify -l name=other --settle 0 --verify-timeout 2s --state-namespace ${scene.namespace}`
    expect(checkOf(await scene.json(verify, 2)).message).toBe('it failed with exit code 1\n(masked)')

    const spec = {
      holderIdentity: 'another',
      leaseDurationSeconds: 999,
      renewTime: new Date().toISOString().replace('Z', '000Z'),
    }
    await scene.apply({
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: { name: 'shipstep' },
      spec,
    })
    expect(await scene.json(verify, 1)).toMatchObject({
      outcome: 'incomplete',
      health: [{ status: 'unknown' }],
    })
  })

  test("`verify` masks the last revision's secret and its own token", async () => {
    const scene = await newScene()
    await installed(scene, site('up'))
    scene.chart('app', [configMap('site')])
    await scene.helm('helm', 'upgrade app ./app')
    const telling = `echo ${TOKEN}; kubectl config view --raw -o 'jsonpath={..token}'; exit 1`
    scene.write('shipstep.yaml', { checks: [{ name: 'front', run: ['sh', '-c', telling], timeout: '1m' }] })
    const report = await scene.json('verify --settle 0 --verify-timeout 1s', 2)
    expect(checkOf(report).message).toBe('it failed with exit code 1\n(masked)\n(masked)')
  })

  test('a missing program stops the run before any write', async () => {
    const scene = await sceneWithCheck('up')
    scene.chart('app', site('up again'))
    scene.write('shipstep.yaml', { checks: [{ name: 'front', run: ['no-such-program'] }] })
    const before = await scene.snapshot()
    expect((await scene.run(APPLY, 1)).stderr).toContain('The check front needs the program no-such-program')
    expect(await scene.snapshot()).toEqual(before)
  })

  test('nothing that one starts outlives its time limit, its end, or a shipstep that is killed', async () => {
    const scene = await sceneWithCheck('up')
    const leaving = (name, then, timeout) => ({
      name,
      run: ['sh', '-c', `sleep 999 & echo $! >> notes; ${then}`],
      timeout,
    })
    const areAlive = () => scene.notes().some((pid) => signalProcess(Number(pid), 0))
    scene.write('shipstep.yaml', {
      checks: [leaving('ends', 'true'), leaving('hangs', 'trap "" INT TERM; yes', '1s')],
    })
    const { health } = await scene.json('verify --settle 0 --verify-timeout 3s', 2)
    expect(health.at(-1).message).toMatch(/^it took longer than its timeout of 1s\ny/)
    await eventually(areAlive).toBe(false)

    scene.write('notes', '')
    scene.write('shipstep.yaml', { checks: [leaving('waits', 'wait', '5m')] })
    const run = scene.cli('verify --settle 0')
    await eventually(areAlive).toBe(true)
    signalChild(run, 'SIGKILL')
    await eventually(areAlive).toBe(false)
  })
})
