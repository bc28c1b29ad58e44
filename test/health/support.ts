import { beforeAll } from 'vitest'
import { coreObject, deployment, widgetCrd, withPod } from '../support/objects.ts'
import { eventually, useCluster } from '../support/scene.ts'

export const GROUP = 'health.example.com'
/** Short enough for a test, and long enough for the controllers on a busy machine. */
export const BRIEFLY = '--verify --verify-timeout 12s --settle 1s'
export const PATIENTLY = '--verify --verify-timeout 5m --settle 1s'

/**
 * The real controllers, with one Node. A STAND-IN plays its kubelet: `app:crash` crashes, `app:absent` cannot be pulled,
 * `app:large` is never created, `app:slow` never gets ready, and any other image works.
 */
export function useClusterWithPods() {
  const newScene = useCluster([], { controllers: true })
  beforeAll(async () => {
    const scene = await newScene()
    await scene.cluster.failPods('app:crash')
    await scene.cluster.failPods('app:absent', 'ImagePullBackOff')
    await scene.cluster.failPods('app:slow', 'NotReady')
    await scene.cluster.failPods('app:large', 'ContainerCreating')
    const crd = widgetCrd(GROUP)
    crd.spec.versions[0].subresources = { status: {} }
    const late = {
      apiVersion: 'storage.k8s.io/v1',
      kind: 'StorageClass',
      metadata: { name: 'late' },
      provisioner: 'example.com/none',
      volumeBindingMode: 'WaitForFirstConsumer',
    }
    await scene.apply([coreObject('Node', 'node'), crd, late])
    await scene.patch('node/node', { spec: { taints: null } })
    await scene.established(`crd/${crd.metadata.name}`)
  })
  return newScene
}

/** It has a Node, so that its Pods become endpoints. */
export const running = (workload, tag: string) =>
  withPod(workload, { nodeName: 'node' }, { image: `app:${tag}` })

export const web = (tag: string, spec = {}, name = 'web') => running(deployment(name, spec), tag)

/** Installs them with plain Helm, and waits for nothing. */
export async function installed(scene, objects, settings = {}) {
  scene.chart('app', objects)
  scene.helmfile([{ name: 'app', ...settings }])
  await scene.helm('helm', 'install app ./app')
}

export const available = (scene, what: string, count = 1) =>
  eventually(async () => {
    const { status } = await scene.get(what)
    return status.availableReplicas ?? status.numberAvailable
  }).toBe(count)

export const setStatus = (scene, what: string, status) =>
  scene.patch(what, { status }, '--subresource=status')

export const statusesOf = ({ health }) =>
  Object.fromEntries(health.map(({ kind, name, status }) => [`${kind}/${name}`, status]))

export const messageOf = ({ health }, name: string) => health.find((it) => it.name === name)?.message

export const imagesOf = async (scene) =>
  (await scene.get('pods')).items
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .map(({ spec }) => spec.containers[0].image)
