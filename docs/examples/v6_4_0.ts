import type { V1Secret } from '@kubernetes/client-node'
import { defineUpgrade } from 'shipstep'

const operator = { kind: 'deployment', namespace: 'git', name: 'operator' }
const oldSecret = { kind: 'secret', namespace: 'git', name: 'credentials' }

export default defineUpgrade({
  version: '6.4.0',
  description: 'Move the Git credentials to their new Secret',
  pre: [
    {
      id: 'move-credentials',
      async run({ kube, defer }) {
        // A constant, since a repeat after a kill would read 0.
        defer(() => kube.scale(operator, 1))
        await kube.scale(operator, 0)
        const old = await kube.get<V1Secret>(oldSecret)
        const metadata = { namespace: 'git', name: 'git-credentials' }
        if (old) await kube.apply({ apiVersion: 'v1', kind: 'Secret', metadata, data: old.data })
        await kube.delete(oldSecret)
      },
    },
  ],
  post: [{ id: 'restart-server', run: ({ kube }) => kube.restart({ ...operator, name: 'server' }) }],
})
