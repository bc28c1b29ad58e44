import { test } from 'vitest'
import { findTools } from '../../src/commands/sandbox/tools.ts'
import { available, PATIENTLY, useClusterWithPods, web } from '../health/support.ts'
import { configMap, failingHook, secret, service } from '../support/objects.ts'
import { expectGoldenJson, textOutput } from './golden.ts'

const newScene = useClusterWithPods()
const tools = await findTools()

/** One project's life, in which `golden` runs each command and compares its output. */
async function playDeploys(scene, golden) {
  const shop = (tag, more = []) => [
    web(tag),
    configMap('settings', { tag }),
    secret('token', { token: `token-of-version-${tag}` }),
    ...more,
  ]
  scene.env.SHIPSTEP_TEST_BIN = tools
  scene.chart('shop', shop('1', [configMap('dropped')]))
  scene.chart('bystander', [configMap('other', { a: '1' })])
  scene.helmfile([{ name: 'shop' }, { name: 'bystander' }])
  await scene.plainSync()
  await available(scene, 'deployment/web')
  await golden('verify', 'verify --settle 1s')

  scene.chart('shop', shop('2', [configMap('added')]))
  await scene.applyServerSide(configMap('other', { extra: '1' }), 'kubectl-edit')
  await golden('plan', 'plan --detailed-exitcode')
  await golden('rehearse', 'rehearse')
  await golden('apply', `apply ${PATIENTLY}`)
  await golden('apply-unchanged', 'apply')
  await golden('rollback-dry-run', 'rollback --dry-run')
  await golden('rollback', `rollback ${PATIENTLY}`)
  await golden('rollback-again', 'rollback')

  await scene.kubectl('delete configmap other')
  await golden('plan-drift', 'plan --diff')
  await golden('sync-dry-run', 'sync --dry-run')
  await golden('sync', `sync --sync-concurrency 1 ${PATIENTLY}`)

  scene.chart('shop', shop('2', [failingHook()]))
  await golden('apply-failed', `apply --rollback-on-failure ${PATIENTLY}`)

  const otherSelector = web('2', { selector: { matchLabels: { app: 'web', tier: 'front' } } })
  otherSelector.spec.template.metadata.labels.tier = 'front'
  scene.chart('shop', [otherSelector, service('web')])
  await golden('plan-blocked', 'plan')
  await golden('apply-blocked', 'apply')
}

test.concurrent('the JSON and the exit codes of the deploying commands stay', async () => {
  const scene = await newScene('json')
  await playDeploys(scene, (name, command) => expectGoldenJson(scene, name, command))
})

// After a deliberate change of wording, `vitest run --update` rewrites these files.
test.concurrent('the text of the deploying commands stays', async ({ expect }) => {
  const scene = await newScene('text')
  await playDeploys(scene, async (name, command) =>
    expect(await textOutput(scene, command)).toMatchFileSnapshot(`golden/text/${name}.golden`),
  )
})
