import fc from 'fast-check'
import { expect, test } from 'vitest'
import { TaskLoop } from '../../../src/deploy/loop.ts'
import { dependenciesIn, isUnenforced } from '../../../src/plan/tasks/order.ts'
import { claim, configMap, namespace, widget, widgetCrd } from '../../support/objects.ts'
import { changeSetFrom } from '../../support/plain.ts'

const [data, crd, custom] = [claim('data'), widgetCrd('example.com'), widget('example.com/v1', 'w')]

test.each([
  ['unrelated releases', { a: { is: [configMap('a')] }, b: { is: [configMap('b')] } }, []],
  ['an object that moves', { a: { was: [data] }, b: { is: [data] } }, ['a b']],
  ['one that moves to an earlier release', { a: { is: [data] }, b: { was: [data] } }, ['a b']],
  ['a move that `needs` order', { a: { was: [data] }, b: { is: [data], needs: ['a'] } }, []],
  ['through a third', { a: { was: [data] }, c: { needs: ['a'] }, b: { is: [data], needs: ['c'] } }, []],
  ['a new kind', { a: { is: [crd] }, b: { is: [custom] } }, ['a b']],
  ['one from crds/, which come first', { a: { crds: [crd] }, b: { is: [custom] } }, []],
  ['one that does not change', { a: { was: [crd], is: [crd] }, b: { is: [custom] } }, []],
  ['a new namespace', { a: { is: [namespace('n')] }, b: { is: [configMap('c')] } }, ['a b']],
])('the order that matters and is open: %s', async (_, releases, expected) => {
  const open = dependenciesIn(await changeSetFrom({ releases })).filter(isUnenforced)
  expect([...new Set(open.map(({ earlier, later }) => `${earlier.name} ${later.name}`))]).toEqual(expected)
})

test('the loop carries out each task once, after its own, and none that waits for a failure', async () => {
  const graphs = fc.array(fc.uniqueArray(fc.nat(7), { maxLength: 3 }), { minLength: 1, maxLength: 8 })
  await fc.assert(
    fc.asyncProperty(graphs, fc.nat(9), async (edges, failing) => {
      const tasks = edges.map((it, key) => ({ key: `${key}`, after: it.filter((n) => n < key).map(String) }))
      const [started, done] = [[], []]
      const perform = async ({ key, after }) => {
        expect(started).not.toContain(key)
        expect(after.filter((it) => !done.includes(it))).toEqual([])
        started.push(key)
        if (key === `${failing}`) throw 'failure'
        done.push(key)
      }
      const outcome = await new TaskLoop(tasks, perform).run().catch((thrown) => thrown)
      expect(outcome).toBe(started.includes(`${failing}`) ? 'failure' : undefined)
      expect(done.length === tasks.length).toBe(!outcome)
    }),
  )
})
