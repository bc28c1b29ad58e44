import { AsyncLocalStorage } from 'node:async_hooks'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { symlink } from 'node:fs/promises'
import { type AddressInfo, createServer, type Socket } from 'node:net'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { explain } from '../../../util/errors.ts'
import { packageFile } from '../../../util/package.ts'
import { withPrivateFolder } from '../../../util/temporary.ts'
import type { KubeClient } from '../../kube/client.ts'
import type { Helm } from '../binary.ts'
import { flagsIn, flagValue } from '../flags.ts'
import type { Answers, Denial, FromWrapper, Question, RiskyRequest, ToWrapper } from './protocol.ts'

const SCRIPT = packageFile('bin/helm-wrapper')
const CLIENT = packageFile('dist/helm/wrapper/client.js')

/** A call of Helm that waits for shipstep's answer. */
export interface HelmCall {
  args: string[]
  cwd: string
  /** Has the wrapper start Helm with these arguments, and with no way to the cluster but this one. */
  start: (args: string[], passage: Passage) => Promise<HelmOutcome>
}

export interface Passage {
  kube: KubeClient
  judge: (request: RiskyRequest) => Promise<Denial | null>
}

export interface HelmOutcome {
  exitCode: number
  /** The paths of the objects that Helm has created or changed. */
  written: string[]
}

export interface Answer {
  exitCode: number
  stdout?: string
  stderr?: string
}

export interface Interception {
  helm: Helm
  /** Helm's commands that come to `answer`. */
  verbs: string[]
  answer: (call: HelmCall) => Promise<Answer>
}

/** Gives `use` a program to call in Helm's place, and the variables that it needs. */
export function withHelmWrapper<T>(
  interception: Interception,
  use: (wrapper: string, env: NodeJS.ProcessEnv) => Promise<T>,
): Promise<T> {
  return withPrivateFolder('helm', async (folder) => {
    // A link, because helmfile splits the path at spaces, and the temporary folder may be mounted noexec.
    const wrapper = join(folder, 'helm')
    await symlink(SCRIPT, wrapper)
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
    // It is the cause of whatever helmfile went on to report.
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
  // The end of the lines tells of it.
  reader.on('error', () => {})
  const lines = reader[Symbol.asyncIterator]()
  const receive = (): Promise<FromWrapper | undefined> =>
    lines
      .next()
      .then(({ value }) => JSON.parse(value) as FromWrapper)
      // The wrapper has gone, or this is some other program.
      .catch(() => undefined)
  const send = (message: ToWrapper): void =>
    void (socket.writable && socket.write(`${JSON.stringify(message)}\n`))

  const call = await receive()
  if (call?.type !== 'call' || call.token !== token) return void socket.destroy()
  const start: HelmCall['start'] = async (args, passage) => {
    const { route, context } = passage.kube
    send({ type: 'run', args, destination: { ...route, name: context.name, namespace: context.namespace } })
    const answering: Promise<void>[] = []
    let message = await receive()
    for (; message?.type === 'ask'; message = await receive()) {
      const { id, question } = message
      answering.push(answerTo(question, passage, args).then((answer) => send({ type: 'answer', id, answer })))
    }
    await Promise.all(answering)
    return message?.type === 'ended' ? message : { exitCode: 1, written: [] }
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

async function answerTo(
  question: Question,
  { kube, judge }: Passage,
  args: string[],
): Promise<Answers[keyof Answers]> {
  if (question.about === 'request') return judge(question.request)
  // Helm sends no token without TLS, so the one that it was given has to be added for it.
  const token = flagValue(flagsIn(args), '--kube-token')
  return kube.credential(question.wasRejected).then(
    (it) => (token ? { ...it, headers: { ...it.headers, authorization: `Bearer ${token}` } } : it),
    (error: unknown) => ({ status: 401, message: explain(error) }),
  )
}
