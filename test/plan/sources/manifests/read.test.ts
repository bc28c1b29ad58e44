import { symlinkSync } from 'node:fs'
import { join, relative } from 'node:path'
import { Readable } from 'node:stream'
import { expect, test } from 'vitest'
import { readManifests } from '../../../../src/plan/sources/manifests/read.ts'
import { configMap, folderOf } from '../../../commands/check/support.ts'

test('a folder is read in order, with all below it but dependencies', async () => {
  const folder = folderOf({
    'b.yml': configMap('b'),
    'a.YAML': configMap('a'),
    '.hidden/deep/c.json': configMap('c'),
    'node_modules/x/d.yaml': configMap('d'),
    'notes.txt': configMap('e'),
  })
  symlinkSync(join(folder, 'notes.txt'), join(folder, 'link.yaml'))
  symlinkSync(folder, join(folder, 'loop'))
  const { manifests, ...rest } = await readManifests([folder, join(folder, 'b.yml')])
  expect(manifests.map(({ file }) => relative(folder, file))).toEqual([
    '.hidden/deep/c.json',
    'a.YAML',
    'b.yml',
    'link.yaml',
  ])
  expect(rest).toEqual({ skipped: 0, problems: [] })
})

test('other YAML is skipped and counted in a folder, but is a problem when named', async () => {
  const others = {
    'values.yaml': 'kind: DaemonSet\nreplicas: 2\n',
    'Chart.yaml': 'apiVersion: v2\nname: web\n',
    'kustomization.yaml': 'apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nmetadata: {}\n',
    'patch.yaml': '- {op: remove, path: /spec}\n',
    'empty.yaml': '',
  }
  const folder = folderOf({ ...others, 'cm.yaml': configMap('a') })
  expect(await readManifests([folder])).toMatchObject({ manifests: [{ line: 1 }], skipped: 5, problems: [] })
  expect((await readManifests([join(folder, 'values.yaml')])).problems).toMatchObject([
    { line: 1, message: expect.stringContaining('not a Kubernetes object') },
  ])
})

test('broken and missing files are problems, and the others are still read', async () => {
  const folder = folderOf({
    'a-broken.yaml': 'a: 1\n b: 2\n',
    'b-misspelt.yaml': 'apiVersion: v1\nkind: ConfigMap\nmetdata: {name: a}\ndata: {}\n',
    'c-no-bom.yaml': Buffer.from('kind: ConfigMap\n', 'utf16le'),
    'd-good.yaml': configMap('good'),
  })
  const { manifests, problems, skipped } = await readManifests([join(folder, 'absent'), folder])
  expect(problems.map(({ file, line, message }) => [relative(folder, file), line, message])).toEqual([
    ['absent', undefined, expect.stringContaining('no such file')],
    ['a-broken.yaml', 2, expect.stringContaining('not valid YAML')],
    ['b-misspelt.yaml', 1, expect.stringContaining('metadata.name is missing')],
    ['c-no-bom.yaml', 1, expect.stringContaining('Save it as UTF-8')],
  ])
  expect(manifests).toHaveLength(1)
  expect(skipped).toBe(0)
})

test('a character that is split between two chunks of input stays whole', async () => {
  const bytes = Buffer.from(JSON.stringify(configMap('a', { data: { a: '日' } })))
  const chunks = [...bytes].map((byte) => Buffer.of(byte))
  const { manifests } = await readManifests(['-'], Readable.from(chunks))
  expect(manifests).toMatchObject([{ file: '<stdin>', manifest: { data: { a: '日' } } }])
})

test('input without an end is refused at the size limit', async () => {
  const chunk = Buffer.alloc(1024 ** 2, '#')
  const endless = new Readable({ read: () => endless.push(chunk) })
  expect((await readManifests(['-'], endless)).problems).toEqual([
    { file: '<stdin>', message: expect.stringContaining('larger than 64 MiB') },
  ])
})
