import { Agent as HttpAgent } from 'node:http'
import { Agent as HttpsAgent } from 'node:https'
import { BlockList, isIP } from 'node:net'

const LOOPBACK = ['localhost', '127.0.0.0/8', '::1']

/**
 * The proxy that kubectl would take from the environment. Go's rules differ from npm's libraries where
 * clusters rely on them: NO_PROXY takes CIDR ranges, a domain covers its subdomains, loopback is direct.
 */
export function proxyFor(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  const proxy =
    server.protocol === 'https:' ? env.HTTPS_PROXY || env.https_proxy : env.HTTP_PROXY || env.http_proxy
  const exceptions = [...LOOPBACK, ...(env.NO_PROXY || env.no_proxy || '').toLowerCase().split(',')]
  if (!proxy || exceptions.some((exception) => matchesNoProxy(exception.trim(), server))) return undefined
  return proxy.includes('://') ? proxy : `http://${proxy}`
}

function matchesNoProxy(exception: string, server: URL): boolean {
  const host = server.hostname.replace(/^\[|\]$/g, '')
  const [network = '', bits] = exception.split('/')
  if (isIP(network)) {
    const family = isIP(network) === 6 ? 'ipv6' : 'ipv4'
    const range = new BlockList()
    range.addSubnet(network, Number(bits ?? (family === 'ipv6' ? 128 : 32)), family)
    return range.check(host, family)
  }
  const [name = '', port] = exception.replace(/^\*\./, '.').split(':')
  if (port && port !== (server.port || '443')) return false
  return (
    name === '*' || host === name || (name !== '' && host.endsWith(name.startsWith('.') ? name : `.${name}`))
  )
}

export async function keptAliveAgent(
  server: URL,
  proxy: string | undefined,
  maxSockets = 128,
): Promise<HttpAgent> {
  const options = { keepAlive: true, maxSockets }
  if (proxy?.startsWith('socks')) {
    const { SocksProxyAgent } = await import('socks-proxy-agent')
    // Go always lets the proxy resolve host names, which this library does only for socks5h.
    return new SocksProxyAgent(proxy.replace(/^socks5:/, 'socks5h:'), options)
  }
  if (proxy) return new (await import('https-proxy-agent')).HttpsProxyAgent(proxy, options)
  return server.protocol === 'http:' ? new HttpAgent(options) : new HttpsAgent(options)
}
