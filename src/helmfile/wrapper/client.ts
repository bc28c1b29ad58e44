// The wrapper's own process. It outlives a shipstep that is killed or suspended, and stops Helm in time.
import { type ChildProcess, spawn } from 'node:child_process'
import { connect } from 'node:net'
import { createInterface } from 'node:readline'
import { helmEnv } from '../helm-env.ts'
import type { FromWrapper, ToWrapper } from './protocol.ts'

const { _SHIPSTEP_HELM: binary = '', _SHIPSTEP_PORT: port, _SHIPSTEP_TOKEN: token = '' } = process.env

const socket = connect(Number(port), '127.0.0.1')
let helm: ChildProcess | undefined
let isAnswered = false

function send(message: FromWrapper): void {
  socket.write(`${JSON.stringify(message)}\n`)
}

/** Ends helmfile and its hooks too, which would otherwise go on to the next release. */
function killGroup(): void {
  process.kill(0, 'SIGKILL')
}

/** Only once, since a second signal would cut Helm's clean-up short. */
function interrupt(): void {
  if (!helm) process.exit(130)
  if (!helm.killed) helm.kill('SIGINT')
}

function run(args: string[]): void {
  helm = spawn(binary, args, { stdio: 'inherit', env: helmEnv(process.env) })
  helm.on('error', (error) => process.stderr.write(`${error.message}\n`))
  helm.on('close', (exitCode) => {
    helm = undefined
    if (socket.destroyed) killGroup()
    send({ type: 'ended', exitCode: exitCode ?? 1 })
  })
}

function receive(message: ToWrapper): void {
  if (message.type === 'run') run(message.args)
  else {
    isAnswered = true
    process.stdout.write(message.stdout)
    process.stderr.write(message.stderr)
    process.exitCode = message.exitCode
    socket.destroy()
  }
}

process.on('SIGINT', interrupt).on('SIGTERM', interrupt)
// A Helm that is at work may finish, for as long as the lock lasts.
socket.on('close', () => isAnswered || helm || killGroup())
createInterface(socket)
  .on('line', (line) => receive(JSON.parse(line) as ToWrapper))
  // 'close' follows.
  .on('error', () => {})
send({ type: 'call', token, args: process.argv.slice(2), cwd: process.cwd() })
