import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { basename, join } from 'node:path'
import { execa } from 'execa'
import { expect, onTestFinished, test } from 'vitest'
import { CLI } from '../../../src/commands/sandbox/cluster.ts'
import { findTools } from '../../../src/commands/sandbox/tools.ts'
import { configMap, deployment, widget, widgetCrd } from '../../support/objects.ts'

const withContainer = (name, more) => {
  const object = deployment(name)
  Object.assign(object.spec.template.spec.containers[0], more)
  return object
}
const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 's' } }
const twice = { name: 'A', value: '1' }

const REJECTED = {
  'bad-base64': { ...secret, data: { password: 'hunter2!' } },
  'bad-name': configMap('Not_A_Name'),
  encrypted: {
    ...secret,
    metadata: { name: 'encrypted' },
    stringData: { password: 'hunter2' },
    sops: { version: '3' },
  },
  'misspelt-field': withContainer('a', { imagePullPolcy: 'Always' }),
  'number-for-text': withContainer('b', { env: [{ name: 'PORT', value: 80 }] }),
  'removed-api': { apiVersion: 'policy/v1beta1', kind: 'PodDisruptionBudget', metadata: { name: 'p' } },
  'unserved-version': widget('a.example.com/v9', 'old'),
}
const ACCEPTED = {
  'custom-resource': widget('a.example.com/v1', 'w'),
  'in-a-new-namespace': configMap('c', {}, { namespace: 'absent' }),
  'its-crd': widgetCrd('a.example.com'),
  privileged: withContainer('c', { securityContext: { privileged: true }, env: [twice, twice] }),
  'without-crd': widget('b.example.com/v1', 'w'),
}

test('`check --sandbox` has a real server judge each file, and leaves nothing behind', async () => {
  const [folder, temporary] = ['files', 'tmp'].map((name) => mkdtempSync(join(tmpdir(), `${name}-`)))
  onTestFinished(() => {
    for (const path of [folder, temporary]) rmSync(path, { recursive: true })
  })
  for (const [name, object] of Object.entries({ ...REJECTED, ...ACCEPTED }))
    writeFileSync(join(folder, `${name}.json`), JSON.stringify(object))

  // An update that no table of shipstep's knows to be refused.
  const runtime = (handler) =>
    JSON.stringify({ apiVersion: 'node.k8s.io/v1', kind: 'RuntimeClass', metadata: { name: 'r' }, handler })
  writeFileSync(join(temporary, 'older.json'), runtime('old'))
  writeFileSync(join(folder, 'update.json'), runtime('new'))

  const env = { SHIPSTEP_TEST_BIN: await findTools(), KUBECONFIG: join(folder, 'none'), TMPDIR: temporary }
  const { exitCode, stdout, all } = await execa(
    'node',
    [CLI, 'check', folder, '--sandbox', `--against=${temporary}/older.json`, '-o', 'json'],
    {
      env,
      all: true,
      reject: false,
    },
  )
  expect(exitCode, all).toBe(2)
  const found = JSON.parse(stdout).findings.map(({ rule, file }) => `${rule} ${basename(file, '.json')}`)
  expect(found.sort()).toEqual([
    'duplicate-list-key privileged',
    ...Object.keys(REJECTED).map((name) => `invalid-object ${name}`),
    'invalid-object update',
    'not-previewed without-crd',
  ])
  expect(all).not.toContain('hunter2')
  expect(readdirSync(temporary).filter((name) => name.startsWith('shipstep'))).toEqual([])
})
