import { AsyncLocalStorage } from 'node:async_hooks'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { symlinkSync } from 'node:fs'
import { type AddressInfo, createServer, type Socket } from 'node:net'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { messageWithHint } from '../../../util/errors.ts'
import { packageFile } from '../../../util/package.ts'
import { withPrivateFolder } from '../../../util/temporary.ts'
import type { KubeClient } from '../../kube/client.ts'
import type { Helm } from '../binary.ts'
import { flagValue, parseArgv } from '../flags.ts'
import { recordManagerOf } from '../records.ts'
import type {
  Denial,
  FromWrapper,
  HelmOutcome,
  RiskyRequest,
  ToWrapper,
  WrapperAnswers,
  WrapperQuestion,
} from './protocol.ts'

const SCRIPT = packageFile('bin/helm-wrapper')
const CLIENT = packageFile('dist/helm/wrapper/client.js')

/** A call of Helm that waits for shipstep's answer. */
export interface HelmCall {
  args: string[]
  cwd: string
  /** Makes the wrapper start Helm with these arguments. Helm can reach the cluster only through the gate. */
  start: (args: string[], gate: GateConnection) => Promise<HelmOutcome>
}

export interface GateConnection {
  kube: KubeClient
  runId: string
  judge: (request: RiskyRequest) => Promise<Denial | null>
}

export interface HelmReply {
  exitCode: number
  stdout?: string
  stderr?: string
}

export interface Interception {
  helm: Helm
  /** The Helm subcommands that are passed to `answer`. All others go straight to Helm. */
  verbs: string[]
  answer: (call: HelmCall) => Promise<HelmReply>
}

/** Gives `use` a program to call in Helm's place, and the variables that it needs. */
export function withHelmWrapper<T>(
  interception: Interception,
  use: (wrapper: string, env: NodeJS.ProcessEnv) => Promise<T>,
): Promise<T> {
  return withPrivateFolder('helm', async (folder) => {
    // The script is linked, not copied, since the temporary folder may be mounted noexec. Its own path may have spaces,
    // at which helmfile splits.
    const wrapper = join(folder, 'helm')
    symlinkSync(SCRIPT, wrapper)
    const token = randomUUID()
    const calls: Promise<void>[] = []
    const failures: unknown[] = []
    const sockets: Socket[] = []
    const inCallersScope = AsyncLocalStorage.snapshot()
    const server = createServer({ noDelay: true }, (socket) => {
      sockets.push(socket)
      calls.push(inCallersScope(() => serve(socket, token, interception, failures)))
    })
    await once(server.listen(0, '127.0.0.1'), 'listening')
    const [outcome] = await Promise.allSettled([
      use(wrapper, {
        _SHIPSTEP_HELM: interception.helm.binary,
        _SHIPSTEP_HELM_VERSION: interception.helm.printedVersion,
        _SHIPSTEP_VERBS: interception.verbs.join(' '),
        _SHIPSTEP_NODE: process.execPath,
        _SHIPSTEP_CLIENT: CLIENT,
        _SHIPSTEP_PORT: String((server.address() as AddressInfo).port),
        _SHIPSTEP_TOKEN: token,
      }),
    ])
    server.close()
    for (const socket of sockets) socket.destroy()
    await Promise.all(calls)
    // A failure in `answer` comes first, since it caused whatever helmfile reported afterwards.
    if (failures.length > 0) throw failures[0]
    if (outcome.status === 'rejected') throw outcome.reason
    return outcome.value
  })
}

async function serve(
  socket: Socket,
  token: string,
  { answer }: Interception,
  failures: unknown[],
): Promise<void> {
  const reader = createInterface(socket)
  socket.on('close', () => reader.close())
  // A socket error also ends the stream of lines, which is handled below.
  reader.on('error', () => {})
  const lines = reader[Symbol.asyncIterator]()
  const receive = (): Promise<FromWrapper | undefined> =>
    lines
      .next()
      .then(({ value }) => JSON.parse(value) as FromWrapper)
      // No valid message means that the wrapper has exited, or that some other program has connected.
      .catch(() => undefined)
  const send = (message: ToWrapper): void =>
    void (socket.writable && socket.write(`${JSON.stringify(message)}\n`))

  const call = await receive()
  if (call?.type !== 'call' || call.token !== token) return void socket.destroy()
  const start: HelmCall['start'] = async (args, gate) => {
    const { route, context } = gate.kube
    send({
      type: 'run',
      args,
      destination: {
        ...route,
        name: context.name,
        namespace: context.namespace,
        recordManager: recordManagerOf(gate.runId),
        version: await gate.kube.readVersion(),
      },
    })
    const answering: Promise<void>[] = []
    let message = await receive()
    for (; message?.type === 'ask'; message = await receive()) {
      const { id, question } = message
      answering.push(
        answerWrapper(question, gate, args).then((answer) => send({ type: 'answer', id, answer })),
      )
    }
    await Promise.all(answering)
    return message?.type === 'ended' ? message : { exitCode: 1, written: [], lastWriteAt: Date.now() }
  }
  try {
    if (failures.length > 0) throw failures[0]
    const { exitCode, stdout = '', stderr = '' } = await answer({ args: call.args, cwd: call.cwd, start })
    send({ type: 'exit', exitCode, stdout, stderr })
  } catch (error) {
    failures.push(error)
    send({ type: 'exit', exitCode: 1, stdout: '', stderr: 'shipstep did not let Helm go on.\n' })
  }
}

async function answerWrapper(
  question: WrapperQuestion,
  { kube, judge }: GateConnection,
  args: string[],
): Promise<WrapperAnswers[keyof WrapperAnswers]> {
  if (question.about === 'request') return judge(question.request)
  if (question.about === 'outage') return kube.outlastOutage(question.ms).catch(() => false)
  // Helm sends no token over the relay's plain HTTP, so a `--kube-token` has to be added here.
  const token = flagValue(parseArgv(args), '--kube-token')
  return kube.credential(question.wasRejected).then(
    (it) => (token ? { ...it, headers: { ...it.headers, authorization: `Bearer ${token}` } } : it),
    (error: unknown) => ({ status: 401, message: messageWithHint(error) }),
  )
}
