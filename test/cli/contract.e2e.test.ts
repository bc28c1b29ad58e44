import { test } from 'vitest'
import { configMap, widgetCrd } from '../support/objects.ts'
import { useCluster } from '../support/scene.ts'
import { expectGoldenJson } from './golden.ts'

const newScene = useCluster()

test('the JSON and the exit codes of a released shipstep stay', async () => {
  const scene = await newScene()
  const golden = (name, command) => expectGoldenJson(scene, name, command)
  scene.project([configMap('c', { a: '1' })])
  await scene.helm('helm3', 'install app ./app')
  await scene.apply(configMap('c', { a: '1', hotfix: '1' }))
  scene.chart('app', [configMap('c', { a: '3' })], [widgetCrd('golden.example.com')])
  scene.module(
    '1.0.0',
    `pre: [{ id: 'a', previewable: true, run() {} }, { id: 'b', run() {} }],
     post: [{ id: 'c', run() { if (!existsSync('fixed')) throw new Error('broken') } }]`,
  )
  await golden('no-version', 'up')
  await golden('status-empty', 'status')
  await golden('scan', `scan -n ${scene.namespace} --threshold 0 -f helmfile.yaml`)
  await golden('dry-run', 'up --from 0.1.0 --dry-run')
  await golden('failed', 'up --from 0.1.0')
  scene.write('fixed', '')
  await golden('resumed', 'up')
  await golden('up-to-date', 'up')
  await golden('status', 'status')
  await golden('run', 'run 1.0.0')

  await scene.patch('cm/c', { data: { a: 'drift' } })
  await golden('dry-run-blocked', 'run 1.0.0 --dry-run')
  await golden('blocked', 'run 1.0.0')
  // Like `plan`, the check leaves the drift of an unchanged release alone.
  await scene.run('check --live')
  scene.chart('app', [configMap('c', { a: '4' })], [widgetCrd('golden.example.com')])
  await golden('check-live', 'check --live')
  scene.helmfile([{ name: 'app', kubeContext: 'elsewhere' }])
  await golden('refused', 'run 1.0.0')
})
