import { readFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { SYNC_OPTIONS_ANNOTATION, TRACKING_ANNOTATION } from '../../../src/clients/argocd/apply-mode.ts'
import { exitCodeOf } from '../../../src/commands/check/manifests.ts'
import { ANNOTATION_LIMIT as LIMIT } from '../../../src/objects/object.ts'
import { RULE_IDS } from '../../../src/plan/rules/catalogue.ts'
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

const list = (...items: object[]) => ({ apiVersion: 'v1', kind: 'List', items })
const crd = (scope: string) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'things.example.com' },
  spec: { group: 'example.com', names: { kind: 'Thing' }, scope },
})

test('a custom kind is namespaced, unless its CRD in the input says otherwise', () => {
  const thing = { apiVersion: 'example.com/v1', kind: 'Thing', metadata: { name: 't' } }
  const namespaceOf = (input: object) => check(input, { namespace: 'web' }).objects[0]?.namespace
  expect(namespaceOf(thing)).toBe('web')
  expect(namespaceOf(list(thing, crd('Namespaced')))).toBe('web')
  expect(namespaceOf(list(thing, crd('Cluster')))).toBe('')
})

describe('exit code', () => {
  test.each([
    ['a clean object', configMap('a'), 0, 0],
    ['a warning', deployment(REPEATED_ENV), 0, 2],
    ['an error', configMapOf(LIMIT + 1), 2, 2],
    ['an error beside a broken item', list(configMapOf(LIMIT + 1), {}), 1, 1],
    ['no text', '', 1, 1],
    ['only comments', '# nothing\n---\n', 1, 1],
    ['an empty list', list(), 1, 1],
  ])('for %s', (_, input, byDefault, failingOnWarnings) => {
    const result = check(input)
    expect(exitCodeOf(result, 'error')).toEqual(byDefault)
    expect(exitCodeOf(result, 'warning')).toEqual(failingOnWarnings)
  })
})

describe('skipping', () => {
  const skipping = {
    name: 'known',
    annotations: { 'shipstep/skip-rules': 'low-headroom, duplicate-list-key' },
  }
  const input = list(deployment(REPEATED_ENV, skipping), deployment(REPEATED_ENV, { uid: 'u' }))

  test('an annotation silences its rules for its own object', () => {
    expect(check(input)).toMatchObject({
      findings: [
        { name: 'web', rule: 'duplicate-list-key' },
        { name: 'web', rule: 'server-owned-metadata' },
      ],
      skippedFindings: 1,
    })
  })

  test('the flag silences a rule for every object', () => {
    expect(check(input, { skip: ['duplicate-list-key'] })).toMatchObject({
      findings: [{ rule: 'server-owned-metadata' }],
      skippedFindings: 2,
    })
  })

  test('a misspelt rule is refused', () => {
    expect(() => check(input, { skip: ['low-headrom'] })).toThrow('--skip names no rule: low-headrom')
  })
})

describe('an Application', () => {
  const syncedBy = (syncOptions: string[], metadata = {}) => ({
    applications: parse(application({ syncOptions }, metadata), 'app.yaml'),
  })
  const sizeOf = (...args: Parameters<typeof check>) => check(...args).objects[0]?.annotationBytes

  test('sets the mode of each object that does not set its own', () => {
    const optedOut = { annotations: { [SYNC_OPTIONS_ANNOTATION]: 'ServerSideApply=false' } }
    const input = list(configMapOf(LIMIT + 1), configMapOf(LIMIT + 1, { ...optedOut, name: 'out' }))
    expect(check(input, syncedBy(['ServerSideApply=true']))).toMatchObject({
      applier: 'argocd',
      objects: [
        { mode: 'server-side', namespace: 'store' },
        { mode: 'client-side', namespace: 'store' },
      ],
      findings: [{ rule: 'last-applied-too-long', name: 'out' }],
    })
  })

  test.each([
    ['argocd', 'shop:/ConfigMap:store/a'],
    ['team', 'team_shop:/ConfigMap:store/a'],
  ])('in the namespace %s adds the tracking id %s', (namespace, id) => {
    const tracked = configMap('a', {}, { namespace: 'store', annotations: { [TRACKING_ANNOTATION]: id } })
    expect(sizeOf(configMap('a'), syncedBy([], { namespace }))).toBe(sizeOf(tracked))
  })

  test('does not track a CRD', () => {
    expect(sizeOf(crd('Cluster'), syncedBy([]))).toBe(sizeOf(crd('Cluster')))
  })

  test('tips over an object that fits under kubectl, even when it is not named', () => {
    expect(verdicts(configMapOf(LIMIT), { applier: 'argocd' })).toEqual(['error last-applied-too-long'])
  })

  test('is checked itself, once', () => {
    const options = syncedBy(['Replace=true'])
    expect(check(configMap('a'), options).findings).toMatchObject([{ file: 'app.yaml' }])
    expect(verdicts(application({ syncOptions: ['Replace=true'] }), options)).toEqual([
      'warning app-wide-replace',
    ])
  })

  test.each([
    [configMap('a'), 'holds 0'],
    [list(application({}), application({}, { name: 'other' })), 'holds 2'],
    ['a: 1\n b: 2', 'app.yaml:2 cannot be read'],
  ])('must be the only one in a sound file (%#)', (file, message) => {
    expect(() => check(configMap('a'), { applications: parse(file, 'app.yaml') })).toThrow(message)
  })
})

describe('a finding about the project', () => {
  const about = (rule: string, namespace = 'default') => ({
    projectFindings: [
      {
        rule,
        severity: rule === 'fields-at-risk' ? 'warning' : 'error',
        message: 'm',
        fix: 'f',
        object: { group: '', kind: 'ConfigMap', namespace, name: 'a' },
      },
    ],
  })

  test.each(['default', ''])(
    'gets its severity and the place of its object, in namespace %j',
    (namespace) => {
      expect(check(configMap('a'), about('fields-at-risk', namespace)).findings).toMatchObject([
        { severity: 'warning', file: 'in.yaml', line: 1 },
      ])
    },
  )

  test('can be skipped by annotation', () => {
    const manifest = configMap('a', {}, { annotations: { 'shipstep/skip-rules': 'apply-conflict' } })
    expect(check(manifest, about('apply-conflict'))).toMatchObject({
      findings: [],
      skippedFindings: 1,
      skippedBlockers: ['apply-conflict'],
    })
  })

  test('explains why there are no objects, unless it is skipped', () => {
    const projectFindings = [{ rule: 'helmfile-renders', severity: 'error', message: 'm', fix: 'f' }]
    expect(exitCodeOf(check('', { projectFindings }), 'error')).toBe(2)
    expect(exitCodeOf(check('', { projectFindings, skip: ['helmfile-renders'] }), 'error')).toBe(1)
  })
})

test('the docs have an entry for each rule and for no other', () => {
  const page = readFileSync(new URL('../../../docs/rules.md', import.meta.url), 'utf8')
  const entries = [...page.matchAll(/^\| `([a-z-]+)` \| (?:error|warning)/gm)].map(([, id]) => id)
  expect(entries.sort()).toEqual(RULE_IDS.toSorted())
})
