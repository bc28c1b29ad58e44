import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { readdirSync, readFileSync } from 'node:fs'
import { createServer, type RequestListener } from 'node:http'
import { createServer as createTlsServer } from 'node:https'
import type { AddressInfo } from 'node:net'

type Content = string | Buffer

/** The part of a scene that is needed here, which the benchmark supplies too. */
interface Folder {
  helm(helm: string, args: string): Promise<unknown>
  path(name: string): string
  read(name: string): string
}

const MANIFEST_TYPE = 'application/vnd.oci.image.manifest.v1+json'
const digestOf = (content: Content) => `sha256:${createHash('sha256').update(content).digest('hex')}`

/**
 * Serves the scene's charts in these folders on loopback: as a Helm repository, and as a STAND-IN for an OCI registry.
 * With a `login`, as `user:password`, it serves nobody else.
 */
export async function serveChart(
  scene: Folder & { loopbackTls?: () => object },
  folders: string,
  { tls = false, login = '' } = {},
) {
  await scene.helm('helm', `package ${folders} --destination=packaged`)
  await scene.helm('helm', 'repo index packaged')
  const files = new Map<string, Content>([['/index.yaml', scene.read('packaged/index.yaml')]])
  for (const file of readdirSync(scene.path('packaged')).filter((it) => it.endsWith('.tgz'))) {
    const [, name, version] = /^(.*)-([^-]*)\.tgz$/.exec(file) ?? []
    const archive = readFileSync(scene.path(`packaged/${file}`))
    const config = JSON.stringify({ apiVersion: 'v2', name, version })
    const manifest = JSON.stringify({
      schemaVersion: 2,
      mediaType: MANIFEST_TYPE,
      config: described(config, 'config.v1+json'),
      layers: [described(archive, 'chart.content.v1.tar+gzip')],
    })
    files.set(`/${file}`, archive)
    for (const tag of [version, digestOf(manifest)]) files.set(`/v2/${name}/manifests/${tag}`, manifest)
    for (const blob of [config, archive]) files.set(`/v2/${name}/blobs/${digestOf(blob)}`, blob)
  }
  const requests: string[] = []
  const answer: RequestListener = ({ url = '', headers: { authorization } }, response) => {
    requests.push(url)
    if (login && authorization !== `Basic ${btoa(login)}`) return response.writeHead(401).end()
    const content = files.get(url)
    if (!content) return response.writeHead(404).end()
    const headers = {
      'content-type': url.includes('/manifests/') ? MANIFEST_TYPE : 'application/octet-stream',
      'content-length': Buffer.byteLength(content),
      'docker-content-digest': digestOf(content),
    }
    return response.writeHead(200, headers).end(content)
  }
  const server = tls ? createTlsServer(scene.loopbackTls?.() ?? {}, answer) : createServer(answer)
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return {
    host: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    stop: () => void server.close(),
  }
}

function described(content: Content, type: string) {
  return { mediaType: `application/vnd.cncf.helm.${type}`, digest: digestOf(content), size: content.length }
}
