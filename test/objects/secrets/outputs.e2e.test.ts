import { readdirSync, readFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { signalChild } from '../../../src/util/signal-process.ts'
import { configMap, hook, job, secret } from '../../support/objects.ts'
import { eventually, useSharedCluster } from '../../support/scene.ts'

const newScene = useSharedCluster('outputs')

describe.concurrent('no output has a value', () => {
  test('of a Secret in a release that a selector or a rollback leaves out', async () => {
    const [scene, other] = await Promise.all([newScene(), newScene()])
    const deploy = (host) =>
      scene.chart('app', [configMap('url', { url: `${host}?p=LEAK-by-hand`, pin: 'x7Q!' })])
    scene.chart('db', [secret('db', { user: 'somebody', pin: 'x7Q!' })])
    deploy('one')
    scene.helmfile([{ name: 'db', namespace: other.namespace }, { name: 'app' }])
    await scene.plainSync()
    await other.patch('secret/db', { stringData: { password: 'LEAK-by-hand' } })
    deploy('two')
    await scene.run('apply')

    deploy('three')
    const reviewed = await scene.run('plan -l name=app --diff -o json')
    scene.write('plan.json', reviewed.stdout)
    await scene.run('apply -l name=app --plan plan.json')
    for (const { stdout, stderr } of [reviewed, await scene.run('rollback --diff')]) {
      expect(stdout).toContain('two?p=(masked)')
      expect(stdout + stderr).not.toContain('LEAK')
    }
    expect((await scene.get('cm/url')).data.url).toBe('two?p=LEAK-by-hand')
  })

  test('that a chart looks up, or that comes from `secrets:` or vals: old or new, in a plan or a rollback', async () => {
    const scene = await newScene()
    // A STAND-IN for helm-secrets, since conda-forge has no sops.
    scene.write('plugins/secrets/plugin.yaml', {
      name: 'secrets',
      version: '4.6.0',
      command: '$HELM_PLUGIN_DIR/run',
    })
    scene.write('plugins/secrets/run', '#!/bin/sh\nsed "s/ENC\\[\\(.*\\)\\]/LEAK-\\1/" "$2"')
    Object.assign(scene.env, { HELM_PLUGINS: scene.path('plugins'), HELMFILE_HELM_BINARY: 'helm3' })
    await scene.apply(secret('existing', { key: 'LEAK-looked-up' }))
    const keys = ['decrypted', 'inline', 'file', 'set', 'ofState', 'plain']
    const values = configMap('c', Object.fromEntries(keys.map((key) => [key, `<{{ .Values.${key} }}>`])))
    const lookedUp = `{{ (lookup "v1" "Secret" .Release.Namespace "existing").data.key | b64dec }}`
    const reference = (name) => `ref+file://${scene.path(name)}`
    const at = (version, templates) => {
      for (const name of keys) scene.write(name, `LEAK-${name}-${version}`)
      scene.write('secrets.yaml', `decrypted: ENC[sops-${version}]`)
      scene.write(
        'values.yaml.gotmpl',
        `file: ${reference('file')}\nofState: {{ .Values.state }}\nplain: visible-${version}`,
      )
      scene.chart('app', templates)
    }
    scene.helmfile(
      [
        {
          name: 'app',
          values: ['values.yaml.gotmpl', { inline: reference('inline') }],
          secrets: ['secrets.yaml'],
          set: [{ name: 'set', value: reference('set') }],
        },
      ],
      { values: [{ state: reference('ofState') }] },
    )
    at('old', [values])
    await scene.run('sync')
    at('new', [values])
    const outputs = [await scene.run('sync --diff'), await scene.run('rollback --dry-run --diff')]
    expect((await scene.get('cm/c')).data).toMatchObject({
      decrypted: '<LEAK-sops-new>',
      ofState: '<LEAK-ofState-new>',
    })
    scene.chart('app', [
      values,
      `{apiVersion: v1, kind: ConfigMap, metadata: {name: d}, data: {key: ${lookedUp} }}`,
    ])
    outputs.push(await scene.run('plan --diff -o json'))
    expect(outputs.map(({ all }) => all.match(/LEAK\S*/g))).toEqual([null, null, null])
    const [synced, rolledBack, planned] = outputs.map(({ stdout }) => stdout)
    for (const diff of [synced, rolledBack]) expect(diff.match(/\.data\.\w+: \(hidden\)/g)).toHaveLength(5)
    expect(planned).toContain('(masked)')
    expect(synced).toContain('visible-new')
  })

  test('from a glob or a list, from a key that has since gone, or that the chart has just made up', async () => {
    const scene = await newScene()
    scene.write('values/a.yaml', 'globbed: ref+echo://LEAK-globbed')
    const made =
      '{{ $_ := set .Values "made" (.Values.made | default (print "LEAK" (randAlpha 9))) }}{{ .Values.made }}'
    const templates = [configMap('c', { a: '{{ .Values.globbed }}', b: '{{ .Values.list }}' })]
    scene.project(
      [...templates, `{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {p: '${made}'}}`],
      {
        values: ['values/*.yaml'],
        set: [{ name: 'list', values: ['ref+echo://LEAK-listed'] }],
      },
    )
    scene.write('app/templates/NOTES.txt', `Log in with ${made}`)
    const outputs = [await scene.run('sync --diff --debug')]
    expect((await scene.get('cm/c')).data).toEqual({ a: 'LEAK-globbed', b: '[LEAK-listed]' })
    expect(outputs[0].stderr).toContain('Log in with (masked)')
    scene.project(templates)
    scene.write('app/templates/NOTES.txt', '')
    outputs.push(await scene.run('sync --diff'), await scene.run('rollback --dry-run --diff'))
    expect(outputs.map(({ all }) => [all.match(/LEAK\S*/g), all.includes('(masked)')])).toEqual(
      outputs.map(() => [null, true]),
    )
  })

  test('that is short, the fortieth, looked up or rotated by hand: in drift, a sync, a rollback or the ledger', async () => {
    const scene = await newScene()
    const keys = Array.from({ length: 40 }, (_, index) => `key${index}`)
    const lookedUp = '{{ (lookup "v1" "Secret" .Release.Namespace "existing").data.key | b64dec }}'
    const data = Object.fromEntries([...keys, 'pin'].map((key) => [key, `is {{ .Values.${key} }}`]))
    const at = async (version: string, pin: string) => {
      await scene.apply(secret('existing', { key: `LEAK-looked-up-${version}` }))
      const values = Object.fromEntries(keys.map((key) => [key, `ref+echo://LEAK-${key}-${version}`]))
      scene.project(
        [
          configMap('c', data),
          `{apiVersion: v1, kind: ConfigMap, metadata: {name: d}, data: {key: ${lookedUp} }}`,
        ],
        { values: [{ ...values, pin: `ref+echo://${pin}` }] },
      )
    }
    await at('old', 'zq41')
    const outputs = [await scene.run('apply --diff')]
    await scene.patch('cm/c', { data: { key39: 'is LEAK-by-hand', pin: 'is zq42' } })
    outputs.push(await scene.run('plan --diff'), await scene.run('plan --diff -o json'))
    expect(JSON.parse(outputs[2].stdout).drift[0].fields).toHaveLength(2)

    await at('new', 'zq43')
    outputs.push(await scene.run('apply --diff', 1), await scene.run('apply --diff --force-conflicts'))
    expect((await scene.get('cm/c')).data).toMatchObject({ key39: 'is LEAK-key39-new', pin: 'is zq43' })
    outputs.push(await scene.run('rollback --dry-run --diff'), await scene.run('rollback --diff -o json'))
    expect((await scene.get('cm/c')).data).toMatchObject({ key0: 'is LEAK-key0-old', pin: 'is zq42' })
    const texts = [...outputs.map(({ all }) => all), JSON.stringify(await scene.ledger())]
    expect(texts.map((text) => text.match(/LEAK\S*|zq4\d/g))).toEqual(texts.map(() => null))
  })

  test("of a Secret, in Helm's own words, in the ledger, or in a check against older charts", async () => {
    const scene = await newScene()
    const templates = (value) => [secret('s', { value }), job('j', value)]
    scene.project(templates('LEAK-old-value'))
    await scene.program('sh', ['-c', 'mkdir old && cp -r app old'])
    scene.helmfile([{ name: 'app', chart: './app' }], {}, 'old/helmfile.yaml')
    scene.chart('app', templates('LEAK-new-value'))
    const checked = await scene.run('check --against old', 2)
    expect(checked.stdout).toContain('(from "(masked)" to "(masked)")')

    const invalid = hook(configMap('h', {}, { labels: { value: 'LEAK with spaces' } }), 'post-install')
    scene.chart('app', [secret('s', { value: 'LEAK with spaces' }), invalid])
    const failed = await scene.run('sync -o json --debug', 1)
    expect(failed.stderr).toContain('(masked)')
    expect(JSON.stringify([checked.all, failed.all, await scene.ledger()])).not.toContain('LEAK')
  })

  test("on disk outside shipstep's own folders, after a kill", async () => {
    const scene = await newScene()
    const helm = scene.write(
      'slow-helm',
      `#!/bin/sh\ncase "$*" in *--dry-run*) ;; upgrade*) echo started >> notes; sleep 600 ;; esac\nexec helm "$@"`,
    )
    scene.project([secret('s', { value: '{{ .Values.value }}' })], { values: [{ value: 'LEAK-on-disk' }] })
    scene.write('tmp/empty', '')
    const running = scene.cli(`sync --helm-binary ${helm}`, { env: { TMPDIR: scene.path('tmp') } })
    await eventually(() => scene.notes()).toEqual(['started'])
    signalChild(running, 'SIGKILL')
    await running
    const holders = readdirSync(scene.path('tmp'), { recursive: true, withFileTypes: true })
      .filter((it) => it.isFile() && readFileSync(`${it.parentPath}/${it.name}`, 'utf8').includes('LEAK'))
      .map(({ parentPath }) => parentPath.startsWith(scene.path('tmp/shipstep-')))
    expect(holders).toEqual([true])
  })
})
