import { readFileSync } from 'node:fs'
import { execa } from 'execa'
import { describe, expect, test } from 'vitest'
import { lastApplied, managers, ROOT, useCluster } from '../support/scene.ts'

const newScene = useCluster()
const CRD = 'crd/pipelines.platform.example.com'
const helmfile = `-f ${ROOT}/helmfile.d`

describe('v6_2_0 on the example platform', () => {
  let scene
  const render = async (version) =>
    (await scene.helm('helm', `template platform ${ROOT}/charts/platform --set=version=${version}`)).stdout
  const stages = async () =>
    Object.keys((await scene.get(CRD)).spec.versions[0].schema.openAPIV3Schema.properties.spec.properties)
      .length
  const reset = async () => {
    scene ??= await newScene('platform')
    await scene.kubectl(`delete ${CRD} --ignore-not-found`)
    await scene.kubectl('delete configmaps,secrets --all')
    await scene.kubectl(`delete configmaps --all -n ${scene.state}`)
  }

  test('on Helm 4, frees a cluster that is stuck on Too long', async () => {
    await reset()
    await scene.kubectl('apply -f -', await render('6.1.0'))
    const stagesBefore = await stages()
    await expect(scene.kubectl('apply --dry-run=server -f -', await render('6.2.0'))).rejects.toThrow(
      'Too long',
    )

    const found = await scene.json('scan', 2)
    expect(found).toMatchObject({ schemaVersion: 1, complete: true })
    expect(found.objects.map(({ name }) => name)).toEqual(['pipelines.platform.example.com', 'dashboard'])
    expect(await scene.json('status')).toMatchObject({ version: null, pending: ['6.2.0'] })

    const untouched = await scene.snapshot()
    const plan = await scene.json(`up --from 6.1.0 --dry-run ${helmfile}`)
    expect(plan.repairs.flatMap(({ objects }) => objects.map(({ outcome }) => outcome))).toEqual([
      'planned',
      'planned',
      'planned',
    ])
    expect(await scene.snapshot()).toEqual(untouched)

    const { stderr, stdout } = await scene.run(`up --from 6.1.0 --debug ${helmfile}`)
    expect(stderr).toMatch(/^Context: throwaway \(https:\/\/127\.0\.0\.1:\d+\)/)
    expect(stderr).toMatch(/--sequential-helmfiles sync --concurrency=1 .*'--qps=20 --server-side=true'/)
    expect(stderr).toContain('| STATUS: deployed')
    expect(stdout).toContain('Upgraded from 6.1.0 to 6.2.0.')
    for (const name of [CRD, 'cm/dashboard', 'cm/settings']) {
      const object = await scene.get(name)
      expect(lastApplied(object)).toBeUndefined()
      expect(managers(object)).toEqual(['helm/Apply'])
    }
    expect(await stages()).toBeGreaterThan(stagesBefore)
    expect(await scene.json('status')).toMatchObject({ version: '6.2.0', pending: [], lock: null })
    await scene.run('scan')

    const upgraded = await scene.snapshot()
    const again = await scene.run('up --from 6.1.0')
    expect(again.all).toMatch(/Ignoring --from.*Already at 6\.2\.0/s)
    expect((await scene.run('up --to 6.1.0', 1)).stderr).toContain('would be a downgrade')
    expect(await scene.snapshot()).toEqual(upgraded)
  })

  test('on Helm 3, syncs client-side and says so', async () => {
    await reset()
    await scene.kubectl('apply -f -', await render('6.1.0'))
    const small = lastApplied(await scene.get('cm/settings'))
    const { stderr } = await scene.run(`up --from 6.1.0 --helm-binary helm3 ${helmfile}`)
    expect(stderr).toContain('Helm 3.19.0 has no server-side apply')
    expect(stderr).not.toContain('--server-side')
    expect(lastApplied(await scene.get('cm/dashboard'))).toBeUndefined()
    const settings = await scene.get('cm/settings')
    expect(settings.data.version).toBe('6.2.0')
    expect(lastApplied(settings)).toEqual(small)
  })

  test('moves a hot-fixed Helm 3 release to Helm 4, by `run`, which leaves the version alone', async () => {
    await reset()
    await scene.helm('helm3', `install platform ${ROOT}/charts/platform --set=version=6.1.0`)
    await scene.kubectl(
      'apply -f -',
      (await render('6.1.0')).replace('  pipelines.json:', '  hotfix: mine\n$&'),
    )
    await scene.run(`run v6_2_0 ${helmfile}`)
    const dashboard = await scene.get('cm/dashboard')
    expect(managers(dashboard)).toEqual(['helm/Apply', 'shipstep-kept/Update'])
    expect(dashboard.data.hotfix).toBe('mine')
    expect((await scene.get('cm/settings')).data.version).toBe('6.2.0')
    expect(await scene.ledger()).toMatchObject({
      version: null,
      completed: [],
      runs: [{ command: 'run', status: 'succeeded' }],
    })
  })
})

test.each([
  ['run 9.9.9', 'No upgrade module has version 9.9.9 (known: 6.2.0)'],
  ['up --from 6.1.0 --to 62.0.0', 'No upgrade module has version 62.0.0'],
  ['up --from 6.1', '"6.1" is not a version'],
  ['up', 'no deployed version on record'],
  ['up --from 6.1.0', 'This folder has no helmfile.yaml'],
  ['up --from 6.1.0 -f nowhere.yaml', 'The helmfile nowhere.yaml does not exist'],
  ['fix --threshold lots', '"lots" is not a size'],
  ['fix --threshold 256Ki', 'Nothing can exceed a threshold of 256Ki'],
  ['fix --kind confgmap', 'The cluster has no kind "confgmap"'],
  ['fix --context=', '--context is empty'],
  ['fix --context elsewhere', 'no context "elsewhere"'],
  ['fix --concurrency 0', 'a whole number from 1 to 64'],
  ['restore yesterday', 'holds no backups of run "yesterday"'],
])('`%s` gets one clear message, and changes nothing', async (command, message) => {
  const scene = await newScene()
  const { stderr, stdout } = await scene.run(command, 1)
  expect(stderr).toContain(message)
  expect(stderr.match(/^Error: /gm)).toHaveLength(1)
  expect(stderr).not.toMatch(/^\s+at /m)
  expect(stdout).toBe('')
  expect(await scene.get(`namespace/${scene.state}`)).toBeUndefined()
})

test('the demo passes, and leaves the kubeconfig of its caller alone', async () => {
  const scene = await newScene()
  const kubeconfig = scene.write('own-kubeconfig', 'not even YAML: [')
  const { all } = await execa('node_modules/.bin/jiti', [`${ROOT}/demo/demo.ts`], {
    cwd: ROOT,
    env: { KUBECONFIG: kubeconfig },
    all: true,
  })
  expect(all).toMatch(
    /Synced: 1 object.*CrashLoopBackOff.*has been rolled back.*deletes-data.*Too long.*Upgraded from 6\.1\.0 to 6\.2\.0.*keep me/s,
  )
  expect(readFileSync(kubeconfig, 'utf8')).toBe('not even YAML: [')
})
