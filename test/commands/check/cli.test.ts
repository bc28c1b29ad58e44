import { execa } from 'execa'
import { expect, test } from 'vitest'
import { CLI } from '../../../src/commands/sandbox/cluster.ts'
import { application, configMap, configMapOf, deployment, folderOf, REPEATED_ENV } from './support.ts'

const FILES = {
  'app.yaml': application({ syncOptions: ['ServerSideApply=true'] }),
  'big.yaml': configMapOf(262_145),
  'web.yaml': deployment(REPEATED_ENV),
  'mixed/broken.yaml': 'apiVersion: v1\n kind: ConfigMap\n',
  'mixed/good.yaml': configMap('good'),
  'other/values.yaml': 'replicas: 2\n',
}

/** With no kubeconfig and no other program to be found. */
function shipstep(args: string, input = '') {
  const cwd = folderOf(FILES)
  const options = { cwd, input, env: { HOME: cwd, PATH: cwd }, extendEnv: false, reject: false }
  return execa(process.execPath, [CLI, 'check', ...args.split(' ')], options)
}

test.each([
  ['big.yaml', 2, 'big.yaml:1: error [last-applied-too-long] ConfigMap default/big'],
  ['big.yaml --applier kubectl-ssa', 0, 'for kubectl-ssa: 0 errors'],
  ['big.yaml --application app.yaml', 0, 'for argocd: 0 errors'],
  ['big.yaml web.yaml --skip last-applied-too-long --skip duplicate-list-key', 0, 'Skipped 2 findings'],
  ['web.yaml -o github', 0, '::warning file=web.yaml,line=1,title=duplicate-list-key::'],
  ['web.yaml --fail-on warning', 2, '0 errors, 1 warning'],
  ['mixed -o junit', 1, 'tests="2" failures="0" errors="1"'],
  ['other', 1, 'No Kubernetes object was found'],
])('check %s exits %i', async (args, exitCode, output) => {
  expect(await shipstep(args)).toMatchObject({ exitCode, stdout: expect.stringContaining(output) })
})

test('reads standard input, and prints one JSON document', async () => {
  const { exitCode, stdout } = await shipstep('- -n web -o json', JSON.stringify(configMap('a')))
  expect(exitCode).toBe(0)
  expect(JSON.parse(stdout)).toMatchObject({
    schemaVersion: 1,
    objects: [{ file: '<stdin>', line: 1, kind: 'ConfigMap', namespace: 'web', name: 'a', fits: true }],
    findings: [],
  })
})

test('refuses a rule that does not exist', async () => {
  expect(await shipstep('web.yaml --skip nothing')).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining('--skip names no rule: nothing'),
  })
})
