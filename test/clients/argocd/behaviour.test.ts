import { Readable } from 'node:stream'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { removalOptionOf } from '../../../src/clients/argocd/cascade.ts'
import { projectRefusal } from '../../../src/clients/argocd/project.ts'
import { isExcluded, parseArgoCdSettings } from '../../../src/clients/argocd/settings.ts'
import { isTracked, TRACKING_METHODS, withTracking } from '../../../src/clients/argocd/tracking.ts'
import { applicationHealth } from '../../../src/health/kinds/application.ts'
import { idOf } from '../../../src/objects/object.ts'
import { readApplicationFiles } from '../../../src/plan/sources/argocd/files.ts'
import { applyIgnoreRules } from '../../../src/plan/sources/argocd/ignored-fields.ts'
import { normalizeGitUrl } from '../../../src/plan/sources/argocd/render/clones.ts'
import { application } from '../../support/argocd/setup.ts'
import { configMap, deployment } from '../../support/objects.ts'
import { editedBy } from '../../support/plain.ts'

const word = fc.stringMatching(/^[a-z][a-z0-9]{0,11}$/)

test('an object is tracked by the Application that has marked it, and by no other', () => {
  fc.assert(
    fc.property(fc.constantFrom(...TRACKING_METHODS), word, word, word, (method, own, other, name) => {
      const tracking = { method, labelKey: 'instance', instanceName: own }
      const marked = withTracking(configMap(`${name}:x`, {}, { namespace: 'n' }), tracking, 'n')
      const isOf = (instanceName) => isTracked({ ...tracking, instanceName }, idOf(marked), marked.metadata)
      expect(isOf(own)).toBe(true)
      expect(isOf(other)).toEqual(own === other)
    }),
  )
})

test('every spelling of a repository is the same one, and another is not', () => {
  fc.assert(
    fc.property(word, word, word, (host, path, other) => {
      const spellings = [
        `https://${host}/${path}`,
        `https://me:pw@${host}:443/${path}.git/`,
        `git@${host}:${path.toUpperCase()}.git`,
        `ssh://git@${host}:22/${path}`,
      ]
      expect(new Set(spellings.map(normalizeGitUrl)).size).toBe(1)
      expect(normalizeGitUrl(`https://${host}/${other}`) === normalizeGitUrl(spellings[0])).toBe(
        path === other,
      )
    }),
  )
})

const containers = (...images) => images.map((image) => ({ name: image[0], image }))
const wanted = deployment('web', { replicas: 1 }, containers('a:2', 'b:2'))
const live = editedBy(
  'scaler',
  deployment('web', { replicas: 5 }, containers('a:1', 'b:1')),
  'spec',
  'replicas',
)

test.each([
  [{ jsonPointers: ['/spec/replicas'] }, [5, 'a:2', 'b:2'], true],
  [{ managedFieldsManagers: ['scaler'] }, [5, 'a:2', 'b:2'], true],
  [{ jqPathExpressions: ['.spec.template.spec.containers[]?.image'] }, [1, 'a:1', 'b:1'], true],
  [{ jqPathExpressions: ['.spec["template"].spec.containers[1].image'] }, [1, 'a:2', 'b:1'], true],
  [
    { jqPathExpressions: ['.spec.template.spec.containers[] | select(.name == "a")'] },
    [1, 'a:2', 'b:2'],
    false,
  ],
  [{ name: 'other', jsonPointers: ['/spec/replicas'] }, [1, 'a:2', 'b:2'], true],
])('ignoreDifferences with %j', (rule, [expectedReplicas, ...images], isWhole) => {
  const result = applyIgnoreRules([{ group: '*', kind: 'Deployment', ...rule }], wanted, live)
  const { replicas, template } = result.manifest.spec
  expect(replicas).toBe(expectedReplicas)
  expect(template.spec.containers.map(({ image }) => image)).toEqual(images)
  expect(result.isWhole).toEqual(isWhole)
})

test("an Application's own Prune= counts from Argo CD 3.4 on, and an object's own always wins", () => {
  const application = { spec: { syncPolicy: { syncOptions: ['Prune=false'] } } }
  const under = (version, annotations = {}) =>
    removalOptionOf('Prune', application, parseArgoCdSettings(undefined, 'argocd', version), { annotations })
  expect(under('3.3.9')).toBeUndefined()
  expect(under('3.4.0')).toBe('false')
  expect(under('3.4.0', { 'argocd.argoproj.io/sync-options': 'Prune=confirm' })).toBe('confirm')
})

test("Argo CD's settings exclude kinds, and a project forbids kinds and namespaces", () => {
  const exclusions = '[{apiGroups: ["*.example.com"]}, {kinds: [Secret], clusters: ["https://far"]}]'
  const settings = parseArgoCdSettings({ data: { 'resource.exclusions': exclusions } }, 'argocd')
  const id = (group, kind, namespace = 'n') => ({ group, kind, namespace, name: 'x' })
  const kinds = [id('a.example.com', 'Widget'), id('coordination.k8s.io', 'Lease'), id('', 'Secret')]
  expect(kinds.map((it) => isExcluded(settings, it, ['in-cluster']))).toEqual([true, true, false])

  const spec = {
    destinations: [{ namespace: 'n*' }],
    namespaceResourceBlacklist: [{ group: '', kind: 'Secret' }],
  }
  const objects = [id('', 'ConfigMap'), id('', 'Secret'), id('', 'Namespace', ''), id('', 'ConfigMap', 'far')]
  expect(
    objects.map((it) => projectRefusal({ metadata: { name: 'p' }, spec }, it)?.split('allow ')[1]),
  ).toEqual([undefined, 'its kind', 'its kind', 'the namespace far'])
})

test.each([
  ['it does not prune', {}, [], 'not-rolled-out'],
  ['it is about to prune', { prune: true }, [], 'progressing'],
  [
    'its sync has passed the object over',
    { prune: true },
    [{ kind: 'K', name: 'x', status: 'PruneSkipped' }],
    'not-rolled-out',
  ],
])('an Application with a leftover, where %s', (_, automated, results, expected) => {
  const status = {
    sync: { status: 'OutOfSync' },
    health: { status: 'Healthy' },
    resources: [{ kind: 'K', name: 'x', status: 'OutOfSync', requiresPruning: true }],
    operationState: { phase: 'Succeeded', syncResult: { resources: results } },
  }
  expect(applicationHealth({ live: { spec: { syncPolicy: { automated } }, status } }).status).toBe(expected)
})

test.each([
  [{ kind: 'application' }, "Argo CD's kinds are"],
  [{ apiVersion: 'argocd.io/v1alpha1' }, "Argo CD's kinds are"],
  [{ metadata: { name: 'My app' } }, 'lower-case letters'],
])('an Application with %j is refused, and not left out', async (fault, says) => {
  const text = [application('right'), { ...application('wrong'), ...fault }]
    .map((it) => JSON.stringify(it))
    .join('\n')
  await expect(readApplicationFiles(['-'], Readable.from([text]))).rejects.toThrow(says)
})
