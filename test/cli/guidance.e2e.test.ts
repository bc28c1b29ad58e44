import { rmSync } from 'node:fs'
import { expect, test } from 'vitest'
import { findTools } from '../../src/commands/sandbox/tools.ts'
import { claim, configMap } from '../support/objects.ts'
import { paste, useSharedCluster } from '../support/scene.ts'

const newScene = useSharedCluster('guidance')

test.concurrent('a blocked plan and a blocked rehearsal lead to fixes that work', async () => {
  const scene = await newScene()
  scene.chart('app', [configMap('c'), claim('data')])
  scene.helmfile([{ name: 'app' }])
  await scene.helm('helm', 'install app ./app')
  scene.chart('app', [configMap('c')])

  const plan = await scene.run('plan --accept deletes-data=dta', 2)
  expect(plan.stderr).toContain('--accept deletes-data=dta matches no finding')
  expect(plan.stdout).toContain(
    `- {do: keep, kind: persistentvolumeclaim, namespace: ${scene.namespace}, name: data}`,
  )
  expect((await scene.run('plan --accept delete-data', 1)).stderr).toContain('Did you mean deletes-data?')
  expect((await scene.run('plan --selector name=app', 1)).stderr).toContain('-l or --release-selector')
  expect((await scene.run('-l name=app apply', 1)).stderr).toContain('shipstep apply -l')

  const { blockers } = await scene.json('rehearse', 2, { env: { SHIPSTEP_TEST_BIN: await findTools() } })
  await paste(scene, blockers[0])
  await scene.run('sync')
  expect((await scene.get('pvc/data')).metadata.deletionTimestamp).toBeUndefined()
})

test.concurrent('a first upgrade says where its version comes from', async () => {
  const scene = await newScene()
  scene.chart('app', [configMap('c')])
  scene.helmfile([{ name: 'app' }])
  rmSync(scene.path('upgrades'), { recursive: true })
  scene.write('plan.json', (await scene.run('plan -o json')).stdout)
  const refused = await scene.run('up --from 5.0.0 --plan plan.json', 1)
  expect(refused.stderr).toContain('Make a new plan with --from')
  expect(refused.stderr).toContain("the new version is that of shipstep's built-in module")

  await scene.run('new 1.1.0')
  await scene.run('up --from 1.0.0')

  expect((await scene.run('new 1.0.5 --from-plan')).stderr).toContain('will not run a module for 1.0.5')
})
