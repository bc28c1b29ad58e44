import { once } from 'node:events'
import { createServer } from 'node:https'
import { json } from 'node:stream/consumers'
import { eventually } from './scene.ts'

const PROBE = 'webhook-probe'

/**
 * Has the real API server put the scene's ConfigMaps and Secrets to `admit`, which may give a `refusal` or a JSON
 * `patch`. Gives the function that takes the webhook down, while it stays registered.
 */
export async function startWebhook(scene, admit) {
  const { cert, key } = scene.loopbackTls()
  const server = createServer({ cert, key }, async (incoming, outgoing) => {
    const { apiVersion, kind, request } = await json(incoming)
    const { refusal, patch } = request.name === PROBE ? { refusal: PROBE } : admit(request) || {}
    const response = {
      uid: request.uid,
      allowed: !refusal,
      status: refusal && { message: refusal },
      ...(patch && { patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') }),
    }
    outgoing.setHeader('content-type', 'application/json').end(JSON.stringify({ apiVersion, kind, response }))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const webhook = {
    name: 'policy.example.com',
    clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: cert.toString('base64') },
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': scene.namespace } },
    rules: [
      {
        apiGroups: [''],
        apiVersions: ['v1'],
        resources: ['configmaps', 'secrets'],
        operations: ['CREATE', 'UPDATE'],
      },
    ],
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
  }
  await scene.applyServerSide(
    {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'MutatingWebhookConfiguration',
      metadata: { name: scene.namespace },
      webhooks: [webhook],
    },
    'test',
  )
  // The server takes a moment to start calling it.
  await eventually(() =>
    scene.kubectl(`create configmap ${PROBE} --dry-run=server`).catch(({ stderr }) => stderr),
  ).toContain('denied the request')
  return () => {
    server.close()
    server.closeAllConnections()
  }
}
