import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'

const MANIFEST_TYPE = 'application/vnd.oci.image.manifest.v1+json'
const digestOf = (content) => `sha256:${createHash('sha256').update(content).digest('hex')}`

/** Serves one of the scene's charts on loopback: as a Helm repository, and as a STAND-IN for an OCI registry. */
export async function serveChart(scene, name: string) {
  await scene.helm('helm', `package ${name} --destination=packaged`)
  await scene.helm('helm', 'repo index packaged')
  const archive = readFileSync(scene.path(`packaged/${name}-1.0.0.tgz`))
  const config = JSON.stringify({ apiVersion: 'v2', name, version: '1.0.0' })
  const describe = (content, type) => ({
    mediaType: `application/vnd.cncf.helm.${type}`,
    digest: digestOf(content),
    size: content.length,
  })
  const manifest = JSON.stringify({
    schemaVersion: 2,
    mediaType: MANIFEST_TYPE,
    config: describe(config, 'config.v1+json'),
    layers: [describe(archive, 'chart.content.v1.tar+gzip')],
  })
  const files = {
    '/index.yaml': scene.read('packaged/index.yaml'),
    [`/${name}-1.0.0.tgz`]: archive,
    [`/v2/${name}/manifests/1.0.0`]: manifest,
    [`/v2/${name}/manifests/${digestOf(manifest)}`]: manifest,
    [`/v2/${name}/blobs/${digestOf(config)}`]: config,
    [`/v2/${name}/blobs/${digestOf(archive)}`]: archive,
  }
  const server = createServer(({ url }, response) => {
    const content = files[url]
    if (!content) return response.writeHead(404).end()
    const headers = {
      'content-type': content === manifest ? MANIFEST_TYPE : 'application/octet-stream',
      'content-length': Buffer.byteLength(content),
      'docker-content-digest': digestOf(content),
    }
    return response.writeHead(200, headers).end(content)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return { host: `127.0.0.1:${server.address().port}`, stop: () => void server.close() }
}
