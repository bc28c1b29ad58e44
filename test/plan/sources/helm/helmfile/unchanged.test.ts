import { expect, test } from 'vitest'
import { suspectedDrift } from '../../../../../src/plan/drift.ts'
import { unchangedReleases } from '../../../../../src/plan/sources/helm/helmfile/unchanged.ts'
import { deployment, widgetCrd } from '../../../../support/objects.ts'
import { changeSetFrom, editedBy, upgrade } from '../../../../support/plain.ts'

const crd = (fields, versions = ['v1']) => widgetCrd('example.com', { fields: [...fields], versions })
const labelled = (object, from) => ({ ...object, metadata: { ...object.metadata, labels: { from } } })
const byKubectl = (object) => editedBy('kubectl', object, 'spec', 'versions')

// What the record has of the CRD, what the chart has now, and what the cluster has.
test.each([
  ['the cluster lacks it', crd('a'), crd('a'), undefined, true],
  ['all is as deployed', crd('a'), crd('a'), crd('a'), false],
  ['the chart adds a field', crd('a'), crd('ab'), crd('a'), true],
  ['the chart drops a field', crd('ab'), crd('a'), crd('ab'), true],
  [
    'the chart changes only a label',
    labelled(crd('a'), '1'),
    labelled(crd('a'), '2'),
    labelled(crd('a'), '1'),
    true,
  ],
  ['plain helmfile has left the old one', crd('abc'), crd('abc'), crd('az'), true],
  [
    'it has left one without the newest version',
    crd('a', ['v1', 'v2']),
    crd('a', ['v1', 'v2']),
    crd('a'),
    true,
  ],
  ['somebody has moved it ahead', crd('a'), crd('a'), crd('ab'), false],
  ['to one with fewer fields, of which one is new', crd('abc'), crd('abc'), byKubectl(crd('az')), false],
  ['somebody has put an older one in', crd('abc'), crd('abc'), byKubectl(crd('a')), true],
  ['further than the new chart', crd('a'), crd('ab'), crd('abc'), false],
  ['to a newer version', crd('ab'), crd('ab'), crd('a', ['v1', 'v2']), false],
  ['by dropping an old version', crd('a', ['v1', 'v1beta1']), crd('a', ['v1', 'v1beta1']), crd('a'), false],
  ["a subchart's copy has another label", undefined, labelled(crd('a'), '2'), labelled(crd('a'), '1'), true],
  [
    'but somebody has applied the live one',
    undefined,
    labelled(crd('a'), '2'),
    byKubectl(labelled(crd('a'), '3')),
    false,
  ],
])('whether crds/ call for a sync: %s', async (_, recorded, copy, live, isChanged) => {
  const more = {
    crds: [copy],
    previousCrds: recorded ? [recorded] : [],
    live: live ? [live] : [],
    rendersAsDeployed: true,
  }
  const state = await changeSetFrom(upgrade([], [], more))
  expect(unchangedReleases(state, state.changes, []).length === 0).toBe(isChanged)
})

const web = (replicas) => deployment('web', { replicas })
const autoscaler = {
  apiVersion: 'autoscaling/v2',
  kind: 'HorizontalPodAutoscaler',
  metadata: { name: 'scaler' },
  spec: { scaleTargetRef: { kind: 'Deployment', name: 'web' } },
}

test.each([
  [[autoscaler], 8, 'none'],
  [[autoscaler], 0, 'update'],
  [[], 8, 'update'],
])(
  'with the autoscalers %j, %i replicas in the place of 2 are the drift `%s`',
  async (scalers, replicas, action) => {
    const objects = [web(2), ...scalers]
    const { changes } = await changeSetFrom(upgrade(objects, objects))
    changes[0].before = { ...changes[0].before, spec: web(replicas).spec }
    expect(suspectedDrift(changes)[0].action).toBe(action)
  },
)
