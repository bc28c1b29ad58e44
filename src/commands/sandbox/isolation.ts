import { createCipheriv, randomBytes } from 'node:crypto'
import { constants, open, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { execa } from 'execa'
import { poll } from '../../util/time.ts'
import { ADMINISTRATOR } from './control-plane.ts'

export const AUDIT_LOG = 'audit.log'
const KEY_NAME = 'sandbox'

/**
 * Encrypts a sandbox's data on the disk, and cuts its API server off from the network. The key is only ever in memory.
 */
export class SandboxIsolation {
  readonly #key = randomBytes(32)

  /** Encrypts a value as the API server would store it under this etcd key. */
  encrypt(key: string, json: string): Buffer {
    const nonce = randomBytes(12)
    const cipher = createCipheriv('aes-256-gcm', this.#key, nonce).setAAD(Buffer.from(key))
    const sealed = [nonce, cipher.update(json), cipher.final(), cipher.getAuthTag()]
    return Buffer.concat([Buffer.from(`k8s:enc:aesgcm:v1:${KEY_NAME}:`), ...sealed])
  }

  /** Writes the API server's configuration, and returns its flags. `stop` ends the wait for it to fetch the key. */
  async prepare(folder: string, hasControllers: boolean, stop: AbortSignal): Promise<string[]> {
    // Nothing listens at that socket. A webhook with a URL goes through `controlplane`, and all else through `cluster`.
    const connection = { proxyProtocol: 'HTTPConnect', transport: { uds: { udsName: 'nowhere.sock' } } }
    const egress = {
      apiVersion: 'apiserver.k8s.io/v1beta1',
      kind: 'EgressSelectorConfiguration',
      egressSelections: ['cluster', 'controlplane'].map((name) => ({ name, connection })),
    }
    const rules = [
      { level: 'Metadata', users: [ADMINISTRATOR], verbs: ['create', 'update', 'patch', 'delete'] },
    ]
    await writeFile(join(folder, 'egress.json'), JSON.stringify(egress))
    await writeFile(
      join(folder, 'audit.json'),
      JSON.stringify({
        apiVersion: 'audit.k8s.io/v1',
        kind: 'Policy',
        omitStages: ['RequestReceived'],
        rules,
      }),
    )
    await this.#offerKey(join(folder, 'key.fifo'), stop)
    return [
      '--encryption-provider-config=key.fifo',
      '--egress-selector-config-file=egress.json',
      '--audit-policy-file=audit.json',
      `--audit-log-path=${AUDIT_LOG}`,
      '--anonymous-auth=false',
      // Without the controllers nobody makes the ServiceAccounts that Pods need.
      `--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook${hasControllers ? '' : ',ServiceAccount'}`,
    ]
  }

  /** Passes the encryption key through a named pipe, which can be read once and never touches the disk. */
  async #offerKey(fifo: string, stop: AbortSignal): Promise<void> {
    const providers = [{ aesgcm: { keys: [{ name: KEY_NAME, secret: this.#key.toString('base64') }] } }]
    const configuration = {
      apiVersion: 'apiserver.config.k8s.io/v1',
      kind: 'EncryptionConfiguration',
      resources: [{ resources: ['*.*'], providers }],
    }
    await execa('mkfifo', ['-m', '600', fifo])
    const write = async (): Promise<boolean> => {
      // With O_NONBLOCK, opening the pipe fails rather than blocks for as long as nobody reads it.
      const pipe = await open(fifo, constants.O_WRONLY | constants.O_NONBLOCK).catch(() => undefined)
      await pipe?.writeFile(JSON.stringify(configuration)).finally(() => pipe.close())
      return pipe !== undefined
    }
    // If the key does not arrive, the API server does not become ready, and that is reported.
    poll(write, { timeoutMs: Infinity, signal: stop }).catch(() => {})
  }
}
