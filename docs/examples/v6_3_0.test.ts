import { startCluster } from 'shipstep/testing'
import { expect, onTestFinished, test } from 'vitest'

test('6.3.0 moves a namespace to the ambient mesh', { timeout: 180_000 }, async () => {
  const { kubectl, shipstep, stop } = await startCluster()
  onTestFinished(stop)
  await kubectl(['label', 'namespace', 'default', 'istio-injection=enabled'])
  await kubectl(['create', 'configmap', 'sidecar-settings'])

  await shipstep(['run', '6.3.0', '--no-sync', '--upgrades', import.meta.dirname])

  expect(await kubectl(['get', 'namespace', '-l', 'istio.io/dataplane-mode,!istio-injection'])).toContain(
    'default',
  )
  expect(await kubectl(['get', 'configmaps', '-o', 'name'])).toBe('')
})
