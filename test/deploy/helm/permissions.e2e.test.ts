import { describe, expect, test } from 'vitest'
import { configMap, deployment } from '../../support/objects.ts'
import { useSharedCluster } from '../../support/scene.ts'

const newScene = useSharedCluster('permissions')
const rule = (verbs: string, resources: string) => ({
  apiGroups: ['*'],
  verbs: verbs.split(' '),
  resources: resources.split(' '),
})
const account = (name, annotations = {}) => ({
  apiVersion: 'v1',
  kind: 'ServiceAccount',
  metadata: { name, annotations },
})
const role = (name, annotations = {}) => ({
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'Role',
  metadata: { name, annotations },
})

/** `up`, as a user who may keep the state and Helm's records in the scene's namespace, and has these rules too. */
async function upAs(scene, name, { here = [], everywhere = [] }) {
  const token = await scene.userWith(name, {
    here: [rule('*', 'leases configmaps secrets'), ...here],
    everywhere,
  })
  const kubeconfig = scene.kubeconfig(name, { user: { token } })
  return `up --from 0.1.0 --state-namespace ${scene.namespace} --kubeconfig ${kubeconfig}`
}

const missingIn = ({ blockers }) => blockers.flatMap(({ message }) => message.split('\n- ').slice(1)).sort()

describe.concurrent.each(['helm', 'helm3'])('the pre-flight for %s', (helm) => {
  test('asks for what the chart adds, drops and hooks in, and that is enough', async () => {
    const scene = await newScene()
    scene.project([configMap('c'), account('dropped'), role('kept', { 'helm.sh/resource-policy': 'keep' })])
    await scene.helm(helm, 'install app ./app')
    const hook = (kind, event, spec) => ({
      apiVersion: 'v1',
      kind,
      metadata: { name: 'hook', annotations: { 'helm.sh/hook': event } },
      spec,
    })
    scene.chart('app', [
      configMap('c'),
      deployment('added'),
      hook('LimitRange', 'post-install, pre-upgrade', { limits: [] }),
      hook('ResourceQuota', 'pre-install', {}),
    ])
    const reader = [rule('get list watch patch', '*')]

    const refused = await upAs(scene, 'reader', { here: reader })
    const untouched = await scene.snapshot()
    expect(missingIn(await scene.json(`${refused} --helm-binary ${helm}`, 1))).toEqual([
      `create deployments.apps in namespace ${scene.namespace}`,
      `create, delete limitranges in namespace ${scene.namespace}`,
      `delete serviceaccounts in namespace ${scene.namespace}`,
    ])
    expect(await scene.snapshot()).toEqual(untouched)

    const asked = [rule('create', 'deployments limitranges'), rule('delete', 'limitranges serviceaccounts')]
    await scene.run(`${await upAs(scene, 'writer', { here: [...reader, ...asked] })} --helm-binary ${helm}`)
    const exists = async (what) => (await scene.get(what)) !== undefined
    const objects = ['deploy/added', 'limitrange/hook', 'role/kept', 'serviceaccount/dropped']
    expect(await Promise.all(objects.map(exists))).toEqual([true, true, true, false])
  })

  test('asks for what a first install does to its namespace, and that is enough', async () => {
    const scene = await newScene()
    scene.project([configMap('c')])
    const here = [rule('get', 'namespaces')]
    const refused = await scene.json(`${await upAs(scene, 'reader', { here })} --helm-binary ${helm}`, 1)
    expect(missingIn(refused)).toEqual([
      helm === 'helm' ? `patch namespaces/${scene.namespace}` : 'create namespaces',
    ])

    const everywhere = [rule(helm === 'helm' ? 'patch' : 'create', 'namespaces')]
    await scene.run(`${await upAs(scene, 'writer', { here, everywhere })} --helm-binary ${helm}`)
    expect(await scene.get('cm/c')).toBeDefined()
  })
})
