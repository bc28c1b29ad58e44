import { defineUpgrade } from 'shipstep'

export default defineUpgrade({
  version: '6.3.0',
  description: 'Move team namespaces to the ambient mesh',
  post: [
    {
      id: 'relabel-namespaces',
      async run({ kube }) {
        const labels = { 'istio-injection': null, 'istio.io/dataplane-mode': 'ambient' }
        for await (const { metadata } of kube.list({ kind: 'namespace', selector: 'istio-injection' })) {
          await kube.delete({ kind: 'configmap', namespace: metadata.name, name: 'sidecar-settings' })
          await kube.patch({ kind: 'namespace', name: metadata.name }, { metadata: { labels } })
        }
      },
    },
  ],
})
