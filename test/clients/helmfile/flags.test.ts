import fc from 'fast-check'
import { expect, test } from 'vitest'
import { asUpgrade, parseHelmArgs, pullArgs } from '../../../src/clients/helm/args.ts'
import { formatFlags, parseHelmfileArgs, syncFlags } from '../../../src/clients/helm/flags.ts'
import { explainFailure } from '../../../src/clients/helmfile/cli.ts'
import { syncCommand } from '../../../src/clients/helmfile/sync-command.ts'

const helm = (version) => ({ version, major: Number(version[0]) })
const choices = { helm: helm('4.2.0'), forceConflicts: false, namespacesExist: false }
const syncArgs = (given, changes = {}) =>
  formatFlags(syncFlags(parseHelmfileArgs([given]).flags, { ...choices, ...changes }))

test("Helm 4 gets --server-side=true after the file's own arguments, and Helm 3 gets none", () => {
  expect(syncArgs('--timeout 77s --no-hooks')).toBe('--qps=20 --timeout=77s --no-hooks --server-side=true')
  expect(syncArgs('--qps=5', { forceConflicts: true })).toBe('--qps=5 --server-side=true --force-conflicts')
  expect(syncArgs('', { helm: helm('3.14.0'), forceConflicts: true })).toBe('--qps=20')
  expect(syncArgs('', { helm: helm('3.13.3') })).toBe('')
})

test('--reuse-values goes to helmfile, where it works', () => {
  const invocation = { file: 'f', environment: 'e', selectors: [], stateValues: [], needs: [], env: {} }
  const project = {
    invocation,
    helm: helm('4.2.0'),
    releases: [],
    userFlags: [{ name: '--reuse-values' }],
    options: { syncConcurrency: 1 },
  }
  expect(syncCommand(project, false).args.slice(-3)).toEqual([
    '--reuse-values',
    '--sync-args',
    '--qps=20 --server-side=true',
  ])
})

test('what is not refused as mangled survives being split again', () => {
  const words = fc.array(fc.string({ unit: fc.constantFrom('--a', '-b', '=', ' ', 'x', '"', '\t') }))
  fc.assert(
    fc.property(words, (args) => {
      const { flags, mangled } = parseHelmfileArgs(args)
      if (mangled.length === 0) expect(parseHelmfileArgs([formatFlags(flags)])).toEqual({ flags, mangled })
    }),
  )
  expect(parseHelmfileArgs(['--description "two words"']).mangled).toEqual(['--description'])
})

test('exit 3 with an unknown flag is a stand-in for a helmfile that is too old', () => {
  const result = { exitCode: 3, stdout: '', stderr: 'unknown flag: --sequential-helmfiles' }
  expect(explainFailure({ selectors: [] }, 'build', result, false).message).toContain(
    'This helmfile is too old',
  )
})

test('an argument stays whole, whatever it holds', () => {
  const text = fc.string({ unit: fc.constantFrom('--namespace', '--kubeconfig=x', '-', '=', ' ', 'x', '"') })
  fc.assert(
    fc.property(text, (value) => {
      const range = '>=1.0.0 <2.0.0'
      const words = ['--version', range, '--post-renderer-args', value, '--set', value, '--namespace', 'ns']
      const call = parseHelmArgs([
        '--kube-context',
        'my cluster',
        'diff',
        'upgrade',
        'app',
        'repo/app',
        ...words,
      ])
      expect(call.namespace).toBe('ns')
      expect(pullArgs(call, 'dir').slice(3)).toEqual([`--version=${range}`, '--namespace=ns'])
      expect(asUpgrade(call, [{ name: '--wait' }], []).flags).toEqual([
        { name: '--version', value: range },
        { name: '--post-renderer-args', value },
        { name: '--wait' },
        { name: '--set', value },
        { name: '--namespace', value: 'ns' },
      ])
    }),
  )
})

test('HELM_QPS is not overridden', () => {
  expect(syncArgs('', { hasOwnRate: true })).toBe('--server-side=true')
})
