import { describe, expect, test } from 'vitest'
import {
  configMap,
  deployment,
  ingress,
  mounting,
  service,
  webhookConfiguration,
  withPod,
} from '../../../support/objects.ts'
import { paste, useSharedCluster } from '../../../support/scene.ts'
import { findingsOf } from '../../../support/states.ts'

const newScene = useSharedCluster('changes')

test.concurrent("the plan shows the entries that Helm 3's patch loses, and its advice works", async () => {
  const scene = await newScene()
  const web = (...names) =>
    withPod(deployment('web'), {}, { env: names.map((name) => ({ name, value: 'x' })) })
  const services = (...protocols) =>
    ['lost', 'mended'].map((name) =>
      service(name, {
        ports: protocols.map((protocol) => ({ name: protocol.toLowerCase(), port: 53, protocol })),
      }),
    )
  const variables = async () =>
    (await scene.get('deployment/web')).spec.template.spec.containers[0].env.map(({ name }) => name)
  scene.project([web('MODE', 'STORE', 'STORE'), ...services('TCP')])
  await scene.plainSync('-b', 'helm3')
  scene.chart('app', [web('MODE', 'STORE'), ...services('UDP', 'TCP')])
  const plan = await scene.json('plan -b helm3 --diff', 2)
  expect(findingsOf(plan)).toEqual(['lost', 'mended', 'web'].map((it) => `error patch-drops-entry ${it}`))
  expect(plan.changes.find(({ name }) => name === 'web').fields).toMatchObject([
    { after: [{ name: 'MODE' }] },
  ])

  await paste(
    scene,
    plan.findings.find(({ name }) => name === 'mended'),
  )
  await scene.run('apply -b helm3 --accept patch-drops-entry=lost --accept patch-drops-entry=web')
  const protocols = (await scene.get('service')).items.map(({ spec }) =>
    spec.ports.map(({ protocol }) => protocol),
  )
  expect([await variables(), ...protocols]).toEqual([['MODE'], ['UDP'], ['UDP', 'TCP']])
  await scene.run('sync -b helm3 --accept patch-drops-entry=lost')
  expect(await variables()).toEqual(['MODE', 'STORE'])
})

test.concurrent('what Helm 3 has set and Helm 4 will prune raises no finding', async () => {
  const scene = await newScene()
  const app = (name, port) => [
    withPod(deployment(name), {}, { name, ports: [{ containerPort: 8080 }] }),
    withPod(deployment('worker'), {}, { name, ports: [{ containerPort: 8080 }] }),
    service('web', { selector: { [name]: 'yes' }, ports: [{ name: 'http', port }] }),
  ]
  const [old, next] = [app('old', 80), app('new', 8080)]
  old[0].spec.template.metadata.labels.old = next[0].spec.template.metadata.labels.new = 'yes'
  scene.project(old)
  await scene.plainSync('-b', 'helm3')
  scene.chart('app', next)
  expect((await scene.json('apply')).findings).toEqual([])
  expect((await scene.get('service/web')).spec.selector).toEqual({ new: 'yes' })
})

describe.concurrent('a revision that shipstep did not make', () => {
  const settings = configMap('settings', { store: '{{ .Values.store }}', level: '{{ .Values.level }}' })

  test('keeps its stored values once the advice is followed, and the warning has only their keys', async () => {
    const scene = await newScene()
    scene.project([settings], { values: [{ store: 'not-for-reports', level: 'info' }] })
    await scene.plainSync()
    const releases = [{ name: 'app', values: [{ level: 'debug' }] }]
    scene.helmfile(releases, { helmDefaults: { syncArgs: ['--reuse-values'] } })
    const { findings } = await scene.json('plan')
    expect(findings).toMatchObject([
      {
        rule: 'drops-stored-value',
        message: expect.stringContaining('stores store.'),
        fix: expect.stringContaining('does nothing'),
      },
    ])
    expect(JSON.stringify(findings)).not.toContain('not-for-reports')

    scene.helmfile(releases, { helmDefaults: { reuseValues: true } })
    expect((await scene.json('apply')).findings).toEqual([])
    expect((await scene.get('cm/settings')).data).toEqual({ store: 'not-for-reports', level: 'debug' })
    scene.helmfile(releases)
    expect((await scene.json('plan')).findings).toEqual([])
  })

  test('is named by the deploy that takes it back, and its values again after a rollback', async () => {
    const scene = await newScene()
    scene.project([settings], { values: [{ level: 'info' }] })
    await scene.run('apply')
    await scene.helm('helm', 'upgrade app ./app --reuse-values --set store=by-hand')
    const applied = await scene.json('apply')
    expect(findingsOf(applied)).toEqual(['warning drops-stored-value app', 'warning reverts-revision app'])
    expect(applied.findings.at(-1).message).toMatch(/revision 2 .*ConfigMap settings \(\.data\.store\)/)
    expect((await scene.get('cm/settings')).data.store).toBe('')

    await scene.run('rollback')
    expect(findingsOf(await scene.json('plan'))).toEqual(['warning drops-stored-value app'])
  })
})

test.concurrent('a new certificate names its webhook, unless the Pods that serve it restart', async () => {
  const scene = await newScene()
  const { namespace } = scene
  const template = (pod, mount = {}) => {
    const server = mounting(deployment('server'), { secret: { secretName: 'tls' } }, mount)
    Object.assign(server.spec.template.metadata, pod)
    const clientConfig = { url: 'https://127.0.0.1:1/', caBundle: '{{ b64enc $ca.Cert }}' }
    const data = { 'tls.crt': '{{ b64enc $leaf.Cert }}', 'tls.key': '{{ b64enc $leaf.Key }}' }
    return [
      '{{- $key := genPrivateKey "ecdsa" }}{{ $ca := genCAWithKey "ca" 1 $key }}{{ $leaf := genSignedCertWithKey "server" nil nil 1 $ca $key }}',
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'tls' }, data },
      server,
      webhookConfiguration(namespace, clientConfig),
    ]
  }
  const findingsAfter = async (templates, exitCode = 0) => {
    scene.chart('app', templates)
    return (await scene.json('plan', exitCode)).findings
  }
  const naming = {
    rule: 'secret-regenerated',
    message: expect.stringMatching(`Configuration ${namespace} .*Deployment ${namespace}/server`),
  }
  scene.project(template({}))
  await scene.plainSync()
  expect(await findingsAfter(template({}))).toMatchObject([{ ...naming, severity: 'warning' }])
  expect(await findingsAfter(template({ annotations: { checksum: '{{ sha256sum $leaf.Cert }}' } }))).toEqual(
    [],
  )

  const door = ingress('door', {}, { tls: [{ secretName: 'tls' }], rules: [{ host: 'shop.example.com' }] })
  const served = [...template({ annotations: { checksum: '{{ sha256sum $leaf.Cert }}' } }), door]
  expect(await findingsAfter(served)).toMatchObject([
    { message: expect.stringContaining('gives tls.crt, tls.key') },
  ])

  const withSigner = template({ annotations: { checksum: '{{ sha256sum $leaf.Cert }}' } })
  withSigner[1].data['signer.pem'] = '{{ genPrivateKey `ecdsa` | b64enc }}'
  scene.chart('app', withSigner)
  await scene.plainSync()
  expect(await findingsAfter(withSigner)).toMatchObject([
    { message: expect.stringContaining('gives signer.pem a new') },
  ])

  scene.chart('app', template({}, { subPath: 'tls.crt' }))
  await scene.plainSync()
  expect(await findingsAfter(template({}, { subPath: 'tls.crt' }), 2)).toMatchObject([
    { ...naming, severity: 'error' },
  ])
})
