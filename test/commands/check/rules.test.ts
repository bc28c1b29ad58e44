import { describe, expect, test } from 'vitest'
import { stringify } from 'yaml'
import { SYNC_OPTIONS_ANNOTATION } from '../../../src/clients/argocd/apply-mode.ts'
import { checkManifests } from '../../../src/commands/check/manifests.ts'
import { ANNOTATION_LIMIT as LIMIT } from '../../../src/objects/object.ts'
import {
  application,
  check,
  configMap,
  configMapOf,
  deployment,
  parse,
  REPEATED_ENV,
  verdicts,
} from './support.ts'

const withOptions = (options: string) => ({ annotations: { [SYNC_OPTIONS_ANNOTATION]: options } })

describe('last-applied-too-long and low-headroom', () => {
  test.each([
    [LIMIT * 0.75, []],
    [LIMIT * 0.75 + 1, ['warning low-headroom']],
    [LIMIT, ['warning low-headroom']],
    [LIMIT + 1, ['error last-applied-too-long']],
  ])('%i bytes give %j', (bytes, expected) => {
    expect(verdicts(configMapOf(bytes))).toEqual(expected)
  })

  test.each([
    ['kubectl-ssa', '', []],
    ['helm', '', []],
    ['helm', 'ServerSideApply=false', []],
    ['kubectl', 'ServerSideApply=true', []],
    ['argocd', 'Replace=true', []],
    ['argocd', '', ['error last-applied-too-long']],
  ] as const)('an overflow under %s with the options %j gives %j', (applier, options, expected) => {
    const manifest = configMapOf(LIMIT + 1, withOptions(options))
    expect(verdicts(manifest, { applier })).toEqual(expected)
    expect(check(manifest, { applier }).objects[0]?.fits).toBe(false)
  })

  test('the finding gives the excess, the largest field and the command', () => {
    const input = parse(configMapOf(LIMIT + 100), "it's big.yaml")
    const [finding] = checkManifests(input, { applier: 'kubectl', namespace: 'default', skip: [] }).findings
    expect(finding?.message).toMatch(/100 bytes over the limit\. Largest: \.data\.pad \(262,\d+ bytes\)/)
    expect(finding?.fix).toContain(`kubectl apply --server-side --namespace=default -f 'it'\\''s big.yaml'`)
  })

  test("the fix for Argo CD keeps the object's other options", () => {
    const manifest = configMapOf(LIMIT + 1, withOptions('ServerSideApply=false,Prune=false'))
    expect(check(manifest, { applier: 'argocd' }).findings[0]?.fix).toContain(
      `${SYNC_OPTIONS_ANNOTATION}: "Prune=false,ServerSideApply=true"`,
    )
  })
})

test.each(['kubectl', 'kubectl-ssa', 'helm', 'argocd'] as const)('no limit is lifted by %s', (applier) => {
  const noted = configMap('a', {}, { annotations: { small: 'x', note: 'x'.repeat(LIMIT) } })
  expect(check(noted, { applier }).findings).toMatchObject([
    { rule: 'annotations-too-long', severity: 'error', fix: expect.stringContaining('annotations.note') },
  ])
  const full = configMap('a', { data: { small: 'x', large: 'x'.repeat(1024 ** 2) } })
  expect(check(full, { applier }).findings).toContainEqual(
    expect.objectContaining({ rule: 'data-too-large', fix: expect.stringContaining('del(.data.large)') }),
  )
})

describe('duplicate-list-key', () => {
  test('is an error server-side, and a warning before the move', () => {
    expect(verdicts(deployment(REPEATED_ENV), { applier: 'helm' })).toEqual(['error duplicate-list-key'])
    expect(verdicts(deployment(REPEATED_ENV))).toEqual(['warning duplicate-list-key'])
  })

  test('points at the repeat', () => {
    const text = stringify(deployment(REPEATED_ENV))
    expect(check(text).findings).toMatchObject([
      {
        line: text.split('\n').findLastIndex((line) => line.includes('name: MODE')) + 1,
        message: expect.stringContaining('containers[0].env has name="MODE" at both [0] and [2]'),
      },
    ])
  })

  test('leaves alone a custom kind of the same name, and fields that are no lists', () => {
    expect(verdicts({ ...deployment(REPEATED_ENV), apiVersion: 'example.com/v1' })).toEqual([])
    expect(verdicts(deployment({ env: 'text', ports: null, volumeMounts: [null] }))).toEqual([])
  })

  test('has yq look into items only in a list, since looking creates them', () => {
    const manifest = deployment(REPEATED_ENV)
    expect(check(manifest).findings[0]?.fix).not.toContain('items')
    expect(check({ kind: 'List', items: [manifest] }).findings[0]?.fix).toContain(
      'select(has("items")) | .items[]',
    )
  })

  test('gives no yq command for an object that has no file of its own', () => {
    const fixOf = (file: string, extra: object) => {
      const input = parse(deployment(REPEATED_ENV), file)
      const manifests = input.manifests.map((located) => ({ ...located, ...extra }))
      return checkManifests({ ...input, manifests }, { applier: 'helm', skip: [] }).findings[0]?.fix
    }
    expect(fixOf('-web.yaml', {})).toMatch(/\nyq -i '.*' \.\/-web\.yaml$/)
    expect(fixOf('<stdin>', {})).not.toContain('yq')
    expect(fixOf('chart/templates/web.yaml', { defaultNamespace: 'web' })).not.toContain('yq')
  })
})

test('server-owned-metadata names every leftover in one finding, and takes null for absent', () => {
  const exported = configMap('a', {}, { uid: 'u', resourceVersion: '5', managedFields: null })
  expect(check(exported, { applier: 'helm' }).findings).toMatchObject([
    { severity: 'error', fix: expect.stringContaining('del(.metadata.uid, .metadata.resourceVersion)') },
  ])
  expect(verdicts(exported)).toEqual(['warning server-owned-metadata'])
})

test('namespace-mismatch is only for kubectl, where -n is more than a default', () => {
  const manifest = configMap('a', {}, { namespace: 'own' })
  expect(verdicts(manifest, { namespace: 'other' })).toEqual(['error namespace-mismatch'])
  expect(verdicts(manifest, { namespace: 'own' })).toEqual([])
  expect(verdicts(manifest, { namespace: 'other', applier: 'helm' })).toEqual([])
})

describe.each([
  ['an Application', application],
  [
    'an ApplicationSet',
    (syncPolicy: object) => {
      const { apiVersion, metadata, spec } = application(syncPolicy)
      return { apiVersion, kind: 'ApplicationSet', metadata, spec: { template: { metadata, spec } } }
    },
  ],
])('%s', (_, make) => {
  test.each([
    ['ServerSideApply=True', 'ServerSideApply=true'],
    ['ServersideApply=true', 'ServerSideApply=true'],
    ['ServerSideAply=true', 'ServerSideApply=true'],
    ['ServerSideApply = true', 'ServerSideApply=true'],
    [{ ServerSideApply: true }, 'ServerSideApply=true'],
    ['CreateNamespace=true,PruneLast=true', 'CreateNamespace=true\nPruneLast=true'],
    ['ServerSideDiff=true', 'argocd.argoproj.io/compare-options: ServerSideDiff=true'],
  ])('with the option %j is told to write %j', (option, meant) => {
    expect(check(make({ syncOptions: [option] })).findings).toMatchObject([
      { rule: 'unknown-sync-option', severity: 'error', fix: expect.stringContaining(`:\n${meant}`) },
    ])
  })

  test.each([
    [{ syncOptions: ['ServerSideApply=true', 'Prune=confirm', 'Replace=false', '{{ .option }}'] }, []],
    [{ syncOptions: ['SomethingNew=true'] }, ['warning unknown-sync-option']],
    [{ syncOptions: ['DisableClientSideApplyMigration=true'] }, ['error unknown-sync-option']],
    [{ syncOptions: ['Replace=true'] }, ['warning app-wide-replace']],
    [{ syncOptions: ['ClientSideApplyMigration=false'] }, ['warning migration-disabled']],
    [{ managedNamespaceMetadata: {} }, []],
    [
      { syncOptions: ['CreateNamespace=true'], managedNamespaceMetadata: { labels: { a: 'b' } } },
      ['warning managed-namespace-metadata'],
    ],
  ])('with the policy %j gives %j', (syncPolicy, expected) => {
    expect(verdicts(make(syncPolicy))).toEqual(expected)
  })
})

test("an object's own sync options are spell-checked, and may ask for Replace", () => {
  expect(verdicts(configMap('a', {}, withOptions('Replace=true, ServerSideAply=true')))).toEqual([
    'error unknown-sync-option',
  ])
})

test("another product's Application is not taken for Argo CD's", () => {
  const foreign = { ...application({ syncOptions: ['Replace=true'] }), apiVersion: 'app.k8s.io/v1beta1' }
  expect(verdicts(foreign)).toEqual([])
})
