import { expect, test } from 'vitest'
import { planUndo } from '../../src/objects/fields/undo.ts'
import { decodeRecord } from '../../src/state/backup-format.ts'
import { configMap } from '../support/objects.ts'
import { lastApplied, useSharedCluster } from '../support/scene.ts'

// What a build of each released commit has stored: after `fix` of one ConfigMap, `up`, and then `plan` of `v: 2`.
const released = import.meta.glob('./released/*.json', { eager: true, import: 'default' })
const newScene = useSharedCluster('released')

test.concurrent.for(['9f5abc0', '30697ad', 'd889f4c'])('what %s has stored opens whole', async (commit) => {
  const { state, before, repaired, plan } = released[`./released/${commit}.json`]
  const [ledger, backup] = state
  const scene = await newScene(`released-${commit}`)
  await scene.cluster.kubectl(['create', 'namespace', scene.state])
  await scene.cluster.kubectl(
    ['create', '-f', '-'],
    JSON.stringify({ apiVersion: 'v1', kind: 'List', items: state }),
  )
  scene.project([configMap('c', { v: '1' })])
  await scene.helm('helm', 'install app ./app')

  const { runs } = JSON.parse(ledger.data['ledger.json'])
  const runId = backup.metadata.labels['shipstep/run']
  expect(await scene.json('status')).toMatchObject({
    version: '1.0.0',
    runs,
    restorable: [{ runId, objects: 1 }],
  })
  expect((await scene.json(`restore ${runId} --dry-run`)).objects).toMatchObject([
    { name: 'large', outcome: 'gone' },
  ])
  const record = await decodeRecord(backup.data[before.metadata.uid])
  expect(record.lastApplied).toEqual(lastApplied(before))
  expect(planUndo(record, repaired.metadata)).toEqual({
    state: 'repaired',
    entries: before.metadata.managedFields,
  })

  // 9f5abc0 had no plan files.
  const flags = plan ? ' --plan plan.json' : ''
  if (plan) {
    const { uid } = (await scene.get('namespace/kube-system')).metadata
    scene.write('plan.json', JSON.stringify({ ...plan, cluster: { ...plan.cluster, uid } }))
    scene.chart('app', [configMap('c', { v: '3' })])
    expect((await scene.json(`sync${flags}`, 1)).blockers).toMatchObject([
      { rule: 'plan-changed', object: { name: 'c' } },
    ])
  }
  scene.chart('app', [configMap('c', { v: '2' })])
  await scene.run(`sync${flags}`)
  expect((await scene.get('cm/c')).data).toEqual({ v: '2' })
  expect(await scene.ledger()).toMatchObject({
    format: 4,
    version: '1.0.0',
    runs: [{ command: 'sync' }, ...runs],
  })
})
