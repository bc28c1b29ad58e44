import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { startFaultProxy } from '../../../../support/fault-proxy.ts'
import {
  configMap,
  deployment,
  secret,
  webhookConfiguration,
  widgetCrd,
} from '../../../../support/objects.ts'
import { content, manifestOf } from '../../../../support/random-deployments.ts'
import { notingHelm, showing } from '../../../../support/renders.ts'
import { useCluster } from '../../../../support/scene.ts'
import { stateOf } from '../../../../support/states.ts'

// A cluster of its own, since any new kind voids every proof. For that reason its tests take turns, too.
const newScene = useCluster()

/** Runs a command, and gives the releases that Helm has rendered for it. */
async function rendersOf(scene, args, exitCode = 0, options = {}) {
  scene.write('notes', '')
  await scene.run(args, exitCode, options)
  return [...new Set(scene.notes())].sort()
}

test('a plan renders only what it cannot prove unchanged, from any checkout', async () => {
  const scene = await newScene()
  await scene.apply(secret('source', { v: 'looked-up-secret' }))
  await scene.apply(secret('template', { v: '{{ now | date "2006" }}' }))
  const charts = {
    calm: [deployment('calm'), secret('calm', { password: 'a-guessable-one' })],
    files: [showing('files', '.Files.Get "file"')],
    variable: [showing('variable', '.Values.v')],
    lookup: [showing('lookup', '(lookup "v1" "Secret" .Release.Namespace "source").data.v | sha1sum')],
    upgraded: [configMap('upgraded')],
    year: [showing('year', 'now | date "2006"')],
    stored: [
      showing('stored', 'tpl ((lookup "v1" "Secret" .Release.Namespace "template").data.v | b64dec) .'),
    ],
    revision: [showing('revision', 'gt .Release.Revision 2')],
    random: [showing('random', 'randAlphaNum 12')],
  }
  for (const [name, templates] of Object.entries(charts)) scene.chart(name, templates)
  const values = [scene.write('v.yaml.gotmpl', 'v: {{ env "V" | quote }}')]
  scene.helmfile(
    Object.keys(charts).map((name) => ({
      name,
      chart: `./${name}`,
      skipDeps: true,
      values: name === 'variable' ? values : [],
    })),
  )
  await scene.plainSync()
  await scene.run('sync --sync-concurrency 0')
  const plan = `plan ${notingHelm(scene)}`
  await scene.program('cp', ['-r', scene.folder, `${scene.folder}-fresh`])
  const untouched = await scene.snapshot()
  expect(await rendersOf(scene, plan, 0, { cwd: `${scene.folder}-fresh` })).toEqual([
    'random',
    'revision',
    'stored',
    'year',
  ])
  expect(await scene.snapshot()).toEqual(untouched)
  expect(JSON.stringify(await scene.ledger())).not.toMatch(/guessable|looked-up/)

  scene.write('files/file', 'new')
  await scene.apply(secret('source', { v: 'another-secret' }))
  await scene.helm('helm', 'upgrade upgraded ./upgraded --set other=1')
  expect(await rendersOf(scene, plan, 0, { env: { V: 'new' } })).toEqual(Object.keys(charts).slice(1).sort())

  const calm = '--release-selector name=calm'
  expect(await rendersOf(scene, `plan ${calm} ${notingHelm(scene, 'helm3')}`)).toEqual(['calm'])
  await scene.apply(widgetCrd('new.example.com'))
  await scene.established('crd/widgets.new.example.com')
  expect(await rendersOf(scene, `plan ${calm} ${notingHelm(scene)}`)).toEqual(['calm'])
})

test('an object that is applied already gets a dry run only where admission has a say', async ({
  onTestFinished,
}) => {
  const scene = await newScene()
  scene.project([configMap('c', { v: '1' }), deployment('web')])
  await scene.helm('helm', 'install app ./app')
  const hook = webhookConfiguration(scene.namespace, { url: 'https://127.0.0.1:1' })
  await scene.apply(hook)
  onTestFinished(() => scene.kubectl(`delete validatingwebhookconfiguration/${scene.namespace}`))
  const proxy = await startFaultProxy(scene)
  onTestFinished(proxy.stop)
  expect(await scene.json(`sync --dry-run ${proxy.flag}`)).toMatchObject({ changes: [], unchanged: 2 })
  expect(proxy.seen.flatMap(({ url }) => /(\w+)\?.*dryRun/.exec(url)?.[1] ?? [])).toEqual(['c'])
})

const NAMES = ['a', 'b', 'c']
const word = fc.constantFrom('1', '2')
const anEdit = fc.tuple(
  fc.constantFrom(...NAMES),
  fc.oneof(
    fc.record({ template: content }),
    fc.record({ value: word }),
    fc.record({ file: word }),
    fc.record({ source: word }),
    fc.record({ byHand: content }),
    fc.record({ deletes: fc.constantFrom('deployment', 'configmap') }),
    fc.record({ plainHelm: word }),
  ),
)

async function edit(scene, [name, { template, value, file, source, byHand, deletes, plainHelm }]) {
  const seen = `list .Values.v (.Files.Get "file") ${name === 'c' ? '(lookup "v1" "ConfigMap" .Release.Namespace "source").data.v' : ''} | join "-"`
  if (template)
    scene.chart(name, [
      manifestOf(name, { ...template, metadata: { ...template.metadata, finalizers: [] } }),
      showing(name, seen),
    ])
  if (value) scene.write(`${name}.yaml`, { v: value })
  if (file) scene.write(`${name}/file`, file)
  if (source) await scene.apply(configMap('source', { v: source }))
  if (byHand)
    await scene.applyServerSide(
      manifestOf(name, { ...byHand, metadata: { labels: byHand.metadata.labels } }),
      'somebody',
      '--force-conflicts',
    )
  if (deletes) await scene.kubectl(`delete ${deletes}/${name} --ignore-not-found`)
  if (plainHelm)
    await scene.helm(
      'helm',
      `upgrade ${name} ./${name} --set v=${plainHelm} --force-conflicts --take-ownership`,
    )
}

/** Leaves out of a report how the cluster was reached, which its printed commands repeat. */
const withoutConnection = (report) =>
  JSON.parse(
    JSON.stringify({ ...report, cluster: null, sync: { ...report.sync, commands: null } }).replaceAll(
      / --kubeconfig=\S+/g,
      '',
    ),
  )

const SEED = Number(process.env.SEED ?? 1)
const seeds = Array.from({ length: Number(process.env.SEEDS ?? 2) }, (_, index) => SEED + index)

describe.concurrent('after random edits to charts, values and the cluster', () => {
  test.each(seeds)('a plan and an apply with proofs are those without (seed %i)', async (seed) => {
    const history = fc.tuple(
      fc.array(content, { minLength: 3, maxLength: 3 }),
      fc.array(fc.array(anEdit, { minLength: 1, maxLength: 3 }), { minLength: 2, maxLength: 2 }),
    )
    const [[templates, rounds]] = fc.sample(history, { seed, numRuns: 1 })
    const [quick, plain] = [await newScene(), await newScene()]
    const flags = '--force-conflicts --sync-arg=--take-ownership'
    const both = (work) => Promise.all([quick, plain].map(work))
    await both(async (scene) => {
      await edit(scene, ['a', { source: '1' }])
      for (const [index, name] of NAMES.entries())
        await edit(scene, [name, { template: templates[index], value: '1' }])
      scene.helmfile(NAMES.map((name) => ({ name, values: [`${name}.yaml`] })))
      await scene.plainSync()
    })
    await quick.run(`apply --no-verify ${flags}`)
    expect((await quick.ledger()).proofs).toHaveLength(NAMES.length)

    // Without the ledger there is no proof, and for a user who cannot see admission every object gets its dry run.
    const proxy = await startFaultProxy(quick, ({ url }) =>
      url.includes('admissionregistration') ? '403' : undefined,
    )
    for (const [round, edits] of rounds.entries()) {
      for (const one of edits) await both((scene) => edit(scene, one))
      const [proven, rendered] = await Promise.all(
        ['', ` --state-namespace ${quick.state}-none ${proxy.flag}`].map((more) =>
          quick.json(`plan --changed-only --diff ${flags}${more}`),
        ),
      )
      expect(withoutConnection(proven)).toEqual(withoutConnection(rendered))
      await Promise.all([
        quick.run(`apply --no-verify ${flags}`),
        plain.run(`apply ${flags} --state-namespace ${plain.state}-${round}`),
      ])
      const states = await both(async (scene) =>
        JSON.stringify(await stateOf(scene, 'deployments,configmaps')).replaceAll(scene.namespace, 'here'),
      )
      expect(JSON.parse(states[0])).toEqual(JSON.parse(states[1]))
    }
    await proxy.stop()
  })
})
