import { describe, expect, test } from 'vitest'
import { LAST_APPLIED } from '../../src/objects/object.ts'
import { configMap, secret } from '../support/objects.ts'
import { fixAll, lastApplied, managers, useSharedCluster, withoutVersion } from '../support/scene.ts'
import { startWebhook } from '../support/webhook.ts'

const newScene = useSharedCluster('webhooks')
const outcomes = ({ objects }) => Object.fromEntries(objects.map(({ name, outcome }) => [name, outcome]))
const isStripped = ({ object, oldObject }) => oldObject && lastApplied(oldObject) && !lastApplied(object)

describe.concurrent('an admission webhook', () => {
  test('that refuses one object fails only that one', async ({ onTestFinished }) => {
    const scene = await newScene()
    await scene.seed(3)
    const before = await scene.get('cm/c1')
    onTestFinished(await startWebhook(scene, ({ name }) => name === 'c1' && { refusal: 'c1 is frozen' }))
    const report = await scene.json(fixAll(scene), 1)
    expect(outcomes(report)).toEqual({ c0: 'repaired', c1: 'failed', c2: 'repaired' })
    expect(report.objects.find(({ name }) => name === 'c1').cause).toContain('c1 is frozen')
    expect(await scene.get('cm/c1')).toEqual(before)
    expect(managers(await scene.get('cm/c2'))).toEqual(['kubectl/Apply'])
  })

  test.for([
    ['wipes managedFields', () => [{ op: 'remove', path: '/metadata/managedFields' }]],
    [
      'brings last-applied back',
      (old) => [{ op: 'add', path: '/metadata/annotations', value: { [LAST_APPLIED]: lastApplied(old) } }],
    ],
  ])('that %s is no success, and the object is put back', async ([, patchFor], { onTestFinished }) => {
    const scene = await newScene()
    await scene.seed(1)
    const before = await scene.get('cm/c0')
    onTestFinished(
      await startWebhook(scene, (request) => isStripped(request) && { patch: patchFor(request.oldObject) }),
    )
    const { objects } = await scene.json(fixAll(scene), 1)
    expect(objects).toMatchObject([
      { outcome: 'failed', cause: expect.stringContaining('admission webhook') },
    ])
    expect(withoutVersion(await scene.get('cm/c0'))).toEqual(withoutVersion(before))
  })

  test('that adds a label of its own does not hinder the repair or its undoing', async ({
    onTestFinished,
  }) => {
    const scene = await newScene()
    await scene.seed(1)
    const before = await scene.get('cm/c0')
    const patch = [{ op: 'add', path: '/metadata/labels', value: { audited: 'yes' } }]
    onTestFinished(await startWebhook(scene, () => ({ patch })))
    const { runId } = await scene.json(fixAll(scene))
    const repaired = await scene.get('cm/c0')
    expect(repaired.metadata.labels).toEqual({ audited: 'yes' })
    expect(managers(repaired)).toEqual(['kubectl/Apply'])
    await scene.run(`restore ${runId}`)
    before.metadata.labels = { audited: 'yes' }
    expect(withoutVersion(await scene.get('cm/c0'))).toEqual(withoutVersion(before))
  })

  test('that quotes a Secret gets none of it into the output', async ({ onTestFinished }) => {
    const scene = await newScene()
    await scene.apply(secret('s', { a: 'hunter2' }))
    onTestFinished(await startWebhook(scene, ({ oldObject }) => ({ refusal: JSON.stringify(oldObject) })))
    const { all } = await scene.run(`${fixAll(scene)} --kind secret`, 1)
    expect(all).toContain('denied the request')
    expect(all).not.toMatch(/hunter2|aHVudGVyMg/)
  })

  test('that quotes a ConfigMap gets none of its last-applied into the output', async ({
    onTestFinished,
  }) => {
    const scene = await newScene()
    await scene.apply(configMap('c', { a: 'hunter2' }))
    onTestFinished(
      await startWebhook(scene, ({ oldObject }) => ({
        refusal: `keep ${JSON.stringify(oldObject.metadata.annotations)}`,
      })),
    )
    const { all } = await scene.run(fixAll(scene), 1)
    expect(all).toContain('denied the request')
    expect(all).not.toContain('hunter2')
  })

  test('that refuses a rendered object stops the sync, and so does one that is down', async ({
    onTestFinished,
  }) => {
    const scene = await newScene()
    scene.project([configMap('c')])
    const stop = await startWebhook(scene, ({ name }) => name === 'c' && { refusal: 'it needs an owner' })
    onTestFinished(stop)
    expect((await scene.json('up --from 0.1.0', 1)).blockers).toMatchObject([
      { rule: 'invalid-object', message: expect.stringContaining('it needs an owner') },
    ])
    expect(await scene.get('secrets')).toBeUndefined()

    stop()
    const { sync, blockers } = await scene.json('plan --from 0.1.0', 2)
    expect(blockers).toMatchObject([{ rule: 'webhook-not-ready' }])
    expect(sync.notPreviewed).toMatchObject([
      { name: 'c', reason: expect.stringContaining('failed calling webhook') },
    ])
  })
})
