import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { type AddressInfo, createServer } from 'node:net'
import type { Stream } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { ShipstepError } from '../../util/errors.ts'

export interface Daemon {
  /** Polls `probe` until it passes. Fails with the program's last output if it exits or takes too long. */
  ready(probe: () => Promise<boolean>): Promise<void>
  stop(): Promise<void>
  /** The program's standard streams. It lives for as long as some process holds them open and reads them. */
  pipes: Stream[]
}

const START_LIMIT_MS = 120_000

// The shell ends the program when its input closes, which happens however this process dies, SIGKILL included.
// That signal cannot go through `signalProcess`, so the shell makes the same check.
const TIED_TO_STDIN =
  'exec 3<&0; "$@" & child=$!; (read -r _ <&3; [ "$child" -gt 1 ] && kill -KILL "$child") >/dev/null 2>&1 & wait $child'

export function startDaemon(program: string, args: string[], env?: NodeJS.ProcessEnv, cwd?: string): Daemon {
  const child = spawn('/bin/sh', ['-c', TIED_TO_STDIN, 'sh', program, ...args], { detached: true, env, cwd })
  const exited = once(child, 'exit')
  let output = ''
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk: Buffer) => {
      output = `${output}${chunk}`.slice(-4000)
    })
  }
  return {
    pipes: [child.stdin, child.stdout, child.stderr],
    async ready(probe) {
      const deadline = performance.now() + START_LIMIT_MS
      while (!(await probe())) {
        if (child.exitCode !== null || performance.now() > deadline) {
          throw new ShipstepError(`${program} did not become ready. Its last output:\n${output}`)
        }
        await sleep(200)
      }
    },
    async stop() {
      child.stdin.destroy()
      await exited
    },
  }
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address() as AddressInfo
  await once(server.close(), 'close')
  return port
}
