import { execa } from 'execa'
import fc from 'fast-check'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { startCluster, type TestCluster } from '../../../src/commands/sandbox/cluster.ts'
import { keyedListsOf } from '../../../src/objects/keyed-lists.ts'
import {
  annotationBytes,
  LAST_APPLIED,
  ANNOTATION_LIMIT as LIMIT,
  type Manifest,
} from '../../../src/objects/object.ts'
import { manifestFiles } from './arbitraries.ts'
import { declaredLists, type Schemas, withRepeat } from './openapi.ts'
import {
  check,
  checkBytes,
  configMap,
  configMapOf,
  deployment,
  parse,
  REPEATED_ENV,
  verdicts,
} from './support.ts'

let cluster: TestCluster
beforeAll(async () => {
  cluster = await startCluster()
})
afterAll(() => cluster?.stop())

const MiB = 1024 ** 2
const SERVER_SIDE = { applier: 'kubectl-ssa' } as const

/** The objects as kubectl would send them. */
async function sentByKubectl(input: string | Buffer, ...flags: string[]): Promise<Manifest[]> {
  const args = ['apply', '--dry-run=client', '--validate=false', '-o=json', '-f=-', ...flags]
  const { stdout } = await execa('kubectl', args, { input, env: cluster.env, extendEnv: false })
  const printed = JSON.parse(stdout)
  return printed.items ?? [printed]
}

const sizes = (sent: Manifest[]) => sent.map(({ metadata }) => annotationBytes(metadata.annotations))

/** 'accepted', or why not. */
async function apply(manifest: object, ...flags: string[]): Promise<string> {
  const args = ['apply', '--dry-run=server', '--validate=false', '-f=-', ...flags]
  const options = { input: JSON.stringify(manifest), env: cluster.env, extendEnv: false, reject: false }
  const { failed, stderr } = await execa('kubectl', args, options)
  return failed ? stderr : 'accepted'
}

const applyServerSide = (manifest: object) => apply(manifest, '--server-side')

describe('size', () => {
  test.each(Object.entries(manifestFiles))("equals kubectl's for generated %s", async (_, files) => {
    const property = fc.asyncProperty(files, async (text) => {
      const { objects, problems } = check(text)
      expect(problems).toEqual([])
      expect(objects.map((object) => object.annotationBytes)).toEqual(sizes(await sentByKubectl(text)))
    })
    await fc.assert(property, { numRuns: Number(process.env.RUNS ?? 8) })
  })

  test('262,144 bytes fit, and one more does not', async () => {
    const [full, over] = [configMapOf(262_144), configMapOf(262_145)]
    expect(check(full).objects).toMatchObject([{ fits: true }])
    expect(check(over).objects).toMatchObject([{ fits: false }])
    expect(await apply(full)).toBe('accepted')
    expect(await apply(over)).toContain('Too long')
    expect(await applyServerSide(over)).toBe('accepted')
  })

  test('counts the namespace of -n, for exactly the kinds that have one', async () => {
    const table = await cluster.kubectl(['api-resources', '--no-headers', '--verbs=patch'])
    const items = table.split('\n').map((row) => {
      const [apiVersion, , kind] = row.trim().split(/\s+/).slice(-3)
      return { apiVersion, kind, metadata: { name: 'absent' } }
    })
    const text = JSON.stringify({ apiVersion: 'v1', kind: 'List', items })
    expect(items.length).toBeGreaterThan(40)
    expect(check(text, { namespace: 'kube-system' }).objects.map((object) => object.annotationBytes)).toEqual(
      sizes(await sentByKubectl(text, '-n=kube-system')),
    )
  })
})

describe('reading', () => {
  const head = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: absent}\n'
  const twoDocuments = `${head}data:\n  a: |\n    é 日 😀\n    two\n---\n${head}data: {b: "x\n  y"}\n`
  const windows = `\uFEFF${twoDocuments.replaceAll('\n', '\r\n')}`

  test.each([
    ['CRLF', Buffer.from(windows.slice(1))],
    ['a BOM', Buffer.from(windows)],
    ['UTF-16 LE', Buffer.from(windows, 'utf16le')],
    ['UTF-16 BE', Buffer.from(windows, 'utf16le').swap16()],
  ])("%s gives kubectl's sizes", async (_, bytes) => {
    const { objects } = await checkBytes(bytes)
    expect(objects).toHaveLength(2)
    expect(objects.map((object) => object.annotationBytes)).toEqual(sizes(await sentByKubectl(bytes)))
  })

  test.each([
    ['anchors', ['a: &a {p: [1]}\nb: *a\nc: &a text\nd: [*a, *a]']],
    [
      'merge keys',
      [
        'a: &a {p: 1, q: 1}\nb:\n  <<: *a\n  p: 2',
        'a: &a {p: 1, q: 1}\nb:\n  p: 2\n  <<: *a',
        'a: &a {p: 1}\nb: &b {p: 2, q: 2}\nc: {<<: [*a, *b]}\nd:\n  <<: *a\n  <<: *b\ne: {"<<": *a}',
        'a: &a {p: 1}\nb: &b\n  <<: *a\n  q:\nc:\n- r: 3\n  <<: *b\n  s: {t: 4}\nd:\n  !!merge <<: *a',
      ],
    ],
    ['repeated keys', ['a: {p: 1}\nb: 2\na: {q: 2}', 'on: 1\nyes: 2']],
    [
      'YAML 1.1 scalars',
      [
        'a: [y, N, yes, Off, yEs, ~, Null, 0755, 0o17, 08, 0x1F, 0b11, 1_000, 1.10, 1e3, .5]',
        'a: 1:30\nb: 2001-12-14\nc: 2001-12-14T21:59:43Z\nd: =\n0755: e\nno: f\n1.10: g\n__proto__: h',
      ],
    ],
    ['tags', ['a: !!binary aGk=\nb: !!str 1\nc: !Ref 12\nd: !!timestamp 2001-12-14\ne: !!set {x}']],
    ['Unicode line breaks', ['a: "x \u2028 y"\nb: "x\u0085y"\nc: |\n  x\u2029  y']],
    ['backslashes', ['a: "\\\\/"\nb: \'\\/"\'\nc: # "\\/"\n  "d"\ne: x\\/"']],
  ])("%s give kubectl's values", async (_, bodies) => {
    const text = bodies.map((body) => `${head}${body}\n`).join('---\n')
    const sent = await sentByKubectl(text)
    const copies = sent.map(({ metadata }) => JSON.parse(metadata.annotations?.[LAST_APPLIED] ?? ''))
    const fields = ({ metadata: _metadata, ...rest }: Manifest) => rest
    expect(parse(text).manifests.map(({ manifest }) => fields(manifest))).toEqual(copies.map(fields))
  })
})

describe('limits that server-side apply keeps', () => {
  const base64 = (bytes: number) => Buffer.alloc(bytes).toString('base64')
  const secret = (fields: object) => ({ ...configMap('a', fields), kind: 'Secret' })

  test.each([
    [
      'annotations-too-long',
      (extra: number) => configMap('a', {}, { annotations: { k: `é${'x'.repeat(LIMIT - 3 + extra)}` } }),
    ],
    [
      'data-too-large',
      (extra: number) =>
        configMap('a', { data: { a: 'é'.repeat(500) }, binaryData: { b: base64(MiB - 1000 + extra) } }),
    ],
    [
      'data-too-large',
      (extra: number) =>
        secret({ data: { a: base64(9), b: base64(MiB - 2 + extra) }, stringData: { a: 'é' } }),
    ],
  ])('%s starts at the byte where the server refuses (%#)', async (rule, make) => {
    expect(verdicts(make(0), SERVER_SIDE)).toEqual([])
    expect(await applyServerSide(make(0))).toBe('accepted')
    expect(verdicts(make(1), SERVER_SIDE)).toEqual([`error ${rule}`])
    expect(await applyServerSide(make(1))).toContain('Too long')
  })

  test('a huge last-applied annotation in a manifest is dropped for kubectl, and fatal for Helm', async () => {
    const exported = configMap('a', {}, { annotations: { [LAST_APPLIED]: 'x'.repeat(LIMIT) } })
    expect(verdicts(exported, SERVER_SIDE)).toEqual([])
    expect(await applyServerSide(exported)).toBe('accepted')
    expect(verdicts(exported, { applier: 'helm' })).toEqual(['error annotations-too-long'])
    expect(await apply(exported, '--server-side', '--field-manager=helm')).toContain('Too long')
  })
})

describe('duplicate-list-key', () => {
  test.each([
    ['env', REPEATED_ENV],
    [
      'a port whose protocol is left to default',
      { ports: [{ containerPort: 53 }, { containerPort: 53, protocol: 'TCP' }] },
    ],
  ])('a repeat of %s passes client-side only', async (_, container) => {
    expect(verdicts(deployment(container), SERVER_SIDE)).toEqual(['error duplicate-list-key'])
    expect(await apply(deployment(container))).toBe('accepted')
    expect(await applyServerSide(deployment(container))).toContain('duplicate entries')
  })

  test('one port under two protocols is no repeat', async () => {
    const manifest = deployment({ ports: [{ containerPort: 53 }, { containerPort: 53, protocol: 'UDP' }] })
    expect(verdicts(manifest, SERVER_SIDE)).toEqual([])
    expect(await applyServerSide(manifest)).toBe('accepted')
  })

  test.each([
    ['', ['Pod', 'PodTemplate', 'ReplicationController', 'Service']],
    ['apps', ['DaemonSet', 'Deployment', 'ReplicaSet', 'StatefulSet']],
    ['batch', ['CronJob', 'Job']],
  ])(
    "the table for group %j is the server's own, and the server rejects a repeat in each list",
    async (group, kinds) => {
      const apiVersion = group ? `${group}/v1` : 'v1'
      const document = await cluster.kubectl([
        'get',
        '--raw',
        `/openapi/v3/${group ? 'apis' : 'api'}/${apiVersion}`,
      ])
      const schemas: Schemas = JSON.parse(document).components.schemas
      const items = kinds.flatMap((kind) => {
        const schema =
          Object.values(schemas).find((it) => it['x-kubernetes-group-version-kind']?.[0]?.kind === kind) ?? {}
        const lists = declaredLists(schema, schemas)
        expect(keyedListsOf({ group, kind }), kind).toEqual(lists)
        return Object.keys(lists).map((path, index) => {
          const fields = withRepeat(schema, schemas, path.split('.')) as { metadata?: object }
          return { ...fields, apiVersion, kind, metadata: { ...fields.metadata, name: `a${index}` } }
        })
      })
      const list = { apiVersion: 'v1', kind: 'List', items }
      expect(verdicts(list, SERVER_SIDE)).toEqual(items.map(() => 'error duplicate-list-key'))
      expect((await applyServerSide(list)).match(/duplicate entries/g)).toHaveLength(items.length)
    },
  )
})

describe('server-owned-metadata', () => {
  const TIME = '2020-01-01T00:00:00Z'
  beforeAll(() => cluster.kubectl(['create', 'configmap', 'existing']).then(() => undefined))

  test.each([
    [{ managedFields: [] }, 'managedFields must be nil'],
    [{ uid: '11111111-1111-1111-1111-111111111111' }, 'metadata.uid'],
    [{ resourceVersion: '1' }, 'has been modified'],
    [{ deletionTimestamp: TIME }, 'metadata.deletionTimestamp'],
    [{ deletionGracePeriodSeconds: 30 }, 'metadata.deletionGracePeriodSeconds'],
  ])('%j passes a first client-side apply, and fails server-side', async (metadata, refusal) => {
    expect(verdicts(configMap('existing', {}, metadata), SERVER_SIDE)).toEqual([
      'error server-owned-metadata',
    ])
    expect(await apply(configMap('absent', {}, metadata))).toBe('accepted')
    expect(await applyServerSide(configMap('existing', {}, metadata))).toContain(refusal)
  })

  test('what the server passes over raises no alarm', async () => {
    const manifest = configMap('existing', {}, { creationTimestamp: TIME, generation: 4, selfLink: '/a' })
    expect(verdicts(manifest, SERVER_SIDE)).toEqual([])
    expect(await applyServerSide(manifest)).toBe('accepted')
  })
})

test('namespace-mismatch is what kubectl refuses', async () => {
  const manifest = configMap('a', {}, { namespace: 'kube-system' })
  expect(verdicts(manifest, { namespace: 'default' })).toEqual(['error namespace-mismatch'])
  expect(await apply(manifest, '-n=default')).toContain('does not match the namespace')
})
