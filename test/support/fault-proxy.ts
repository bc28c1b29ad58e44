import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { Agent, createServer, request } from 'node:https'
import { buffer } from 'node:stream/consumers'

export const FAULTS = ['429', '500', 'reset-before', 'reset-after', 'cut-short', 'stall'] as const

/**
 * A loopback proxy in front of the real API server, and a stand-in only for the faults that the server cannot be
 * made to produce. `choose` sees each request, and may name a fault for it.
 */
export async function startFaultProxy(scene, choose = (_request) => undefined) {
  const { cert, key } = scene.loopbackTls()
  const { server: upstream } = JSON.parse(readFileSync(scene.cluster.kubeconfig, 'utf8')).clusters[0].cluster
  const agent = new Agent({ keepAlive: true, ca: cert })
  const seen = []
  const connections = { open: 0, peak: 0, total: 0 }

  const server = createServer({ cert, key }, async (incoming, outgoing) => {
    const { method, url, headers } = incoming
    try {
      const body = await buffer(incoming)
      const record = { method, url, headers, at: performance.now() }
      seen.push(record)
      const fault = await choose({ ...record, body, socket: incoming.socket })
      record.fault = fault
      if (fault === 'stall') return
      if (fault === 'reset-before') return incoming.socket.destroy()
      if (fault === '429') return outgoing.writeHead(429, { 'retry-after': '1' }).end('Too many requests')
      if (Number(fault)) return outgoing.writeHead(Number(fault)).end('{"message":"injected"}')

      const [reply] = await once(
        request(`${upstream}${url}`, { method, headers, agent }).end(body),
        'response',
      )
      record.status = reply.statusCode
      if (!fault)
        return reply
          .on('error', () => outgoing.destroy())
          .pipe(outgoing.writeHead(reply.statusCode, reply.headers))
      const content = await buffer(reply)
      if (fault === 'reset-after') return incoming.socket.destroy()
      outgoing
        .writeHead(reply.statusCode, reply.headers)
        .write(content.subarray(0, content.length / 2), () => incoming.socket.destroy())
    } catch {
      incoming.socket.destroy()
    }
  })
  server.on('connection', (socket) => {
    connections.total++
    connections.peak = Math.max(connections.peak, ++connections.open)
    socket.on('close', () => connections.open--)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const stop = () => {
    server.close()
    server.closeAllConnections()
    agent.destroy()
  }
  const cluster = { server: `https://127.0.0.1:${server.address().port}` }
  return {
    seen,
    connections,
    cluster,
    stop,
    flag: `--kubeconfig ${scene.kubeconfig('proxied', { cluster })}`,
  }
}

/** The same numbers for the same seed. */
export function seededRandom(seed: number) {
  let state = seed
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0
    return state / 2 ** 32
  }
}
