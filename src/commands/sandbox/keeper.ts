// The process that holds a sandbox after `rehearse --keep` has ended. The servers live for as long as it does.
import { rmSync } from 'node:fs'
import { Socket } from 'node:net'
import { sleep } from '../../util/time.ts'
import { runStandIns } from './stand-ins.ts'

const [folder = '', kubeconfig = '', pipes = '0'] = process.argv.slice(2)
const sockets = Array.from({ length: Number(pipes) }, (_, index) =>
  new Socket({ fd: 3 + index, allowHalfOpen: true }).resume(),
)
const stopping = new AbortController()
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => stopping.abort())

try {
  await runStandIns(kubeconfig, stopping.signal)
} finally {
  for (const socket of sockets) socket.destroy()
  // Give the servers a moment to end, so that none writes into the folder again.
  await sleep(500)
  rmSync(folder, { recursive: true, force: true, maxRetries: 3 })
  process.exit()
}
