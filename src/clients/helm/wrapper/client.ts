// The wrapper's own process. It outlives a shipstep that is killed, so that Helm can still record its failure.

import { type ChildProcess, spawn } from 'node:child_process'
import { connect } from 'node:net'
import { createInterface } from 'node:readline'
import { setTimeout } from 'node:timers/promises'
import { messageWithHint } from '../../../util/errors.ts'
import { signalChild, signalProcess } from '../../../util/signal-process.ts'
import { withGcTuning } from '../../kube/child-env.ts'
import type { Denial, FromWrapper, ToWrapper, Upstream, WrapperAnswers, WrapperQuestion } from './protocol.ts'
import type { ShipstepLink } from './relay.ts'

// How long Helm is given to notice an interrupt.
const INTERRUPT_MS = 1000
const SHIPSTEP_HAS_EXITED: Denial = {
  status: 403,
  message: 'shipstep has ended, so nobody can tell whether this would delete data',
}
const { _SHIPSTEP_HELM: binary = '', _SHIPSTEP_PORT: port, _SHIPSTEP_TOKEN: token = '' } = process.env

const socket = connect(Number(port), '127.0.0.1').setNoDelay()
const waiting = new Map<number, (answer: unknown) => void>()
let questions = 0
let helm: ChildProcess | undefined
let isAnswered = false
let isInterrupted = false
let isLockOver = false

function send(message: FromWrapper): void {
  socket.write(`${JSON.stringify(message)}\n`)
}

/** Sends a question to shipstep. The answer is undefined if shipstep has exited. */
function ask<Q extends WrapperQuestion>(question: Q): Promise<WrapperAnswers[Q['about']] | undefined> {
  if (socket.destroyed) return Promise.resolve(undefined)
  const id = ++questions
  send({ type: 'ask', id, question })
  return new Promise((resolve) => waiting.set(id, resolve as (answer: unknown) => void))
}

/** Kills the whole process group, since helmfile and its hooks would otherwise go on to the next release. */
function killGroup(): void {
  signalProcess('own-group', 'SIGKILL')
}

/** Interrupts Helm, but only once, since a second signal would cut its clean-up short. */
function interrupt(): void {
  if (!helm) process.exit(130)
  if (!isInterrupted) signalChild(helm, 'SIGINT')
  isInterrupted = true
}

function connectToShipstep(args: string[]): ShipstepLink {
  let last: WrapperAnswers['credential'] = SHIPSTEP_HAS_EXITED
  return {
    holdsLock: () => !isLockOver,
    outlastOutage: async (ms) => (await ask({ about: 'outage', ms })) ?? false,
    async credential(wasRejected) {
      const isFresh = 'expiresAt' in last && !wasRejected && (last.expiresAt ?? Infinity) > Date.now()
      if (!isFresh) last = (await ask({ about: 'credential', wasRejected })) ?? last
      return last
    },
    async judge(request) {
      const answer = await ask({ about: 'request', request })
      if (answer !== undefined) return answer
      // Helm 3 would ignore the refusal and record a success, so it is interrupted. Only an upgrade records an
      // interrupt.
      if (helm && args.includes('upgrade')) interrupt()
      return setTimeout(INTERRUPT_MS, SHIPSTEP_HAS_EXITED)
    },
  }
}

async function run(args: string[], destination: Upstream): Promise<void> {
  const [{ Relay }, { withLocalServer }] = await Promise.all([
    import('./relay.ts'),
    import('../../kube/local-server.ts'),
  ])
  const relay = new Relay(destination, connectToShipstep(args))
  const exitCode = await withLocalServer(destination, process.env, relay.handle, (env) => {
    const child = spawn(binary, args, { stdio: 'inherit', env: withGcTuning(env) })
    helm = child
    return new Promise<number | null>((resolve, reject) => child.on('error', reject).on('close', resolve))
  }).catch((error: unknown) => void process.stderr.write(`${messageWithHint(error)}\n`))
  helm = undefined
  if (socket.destroyed) killGroup()
  send({
    type: 'ended',
    exitCode: exitCode ?? 1,
    written: [...relay.written],
    lastWriteAt: relay.lastWriteAt,
  })
}

function receive(message: ToWrapper): void {
  if (message.type === 'run') void run(message.args, message.destination)
  else if (message.type === 'answer') waiting.get(message.id)?.(message.answer)
  else {
    isAnswered = true
    process.stdout.write(message.stdout)
    process.stderr.write(message.stderr)
    process.exitCode = message.exitCode
    socket.destroy()
  }
}

process.on('SIGINT', interrupt).on('SIGTERM', () => {
  isLockOver = true
  interrupt()
})
socket.on('close', () => {
  for (const answer of waiting.values()) answer(undefined)
  // A Helm that is at work may finish, for as long as the lock lasts.
  if (!isAnswered && !helm) killGroup()
})
createInterface(socket)
  .on('line', (line) => receive(JSON.parse(line) as ToWrapper))
  // A socket error is followed by 'close', which handles it.
  .on('error', () => {})
send({ type: 'call', token, args: process.argv.slice(2), cwd: process.cwd() })
