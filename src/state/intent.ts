import { createHmac, randomBytes } from 'node:crypto'
import { ApiError } from '../clients/kube/api-error.ts'
import { listAll } from '../clients/kube/pages.ts'
import { SECRETS } from '../objects/kinds.ts'
import { textAt } from '../objects/value-at.ts'
import type { Session } from './session.ts'

const KEY_NAME = 'shipstep-key'

/**
 * Digests what a run sets out to deploy, secret values included: the `whole`, and then two descriptions of each release,
 * either of which is enough to know it again. The key is in a Secret, so that whoever may read only
 * the ledger cannot test a guess. If the key is refused, as by a quota, there is no digest, and no run is a retry.
 */
export async function digestIntent(
  session: Session,
  whole: unknown,
  releases: [unknown, unknown][],
  knownKey: string | undefined,
): Promise<string | undefined> {
  const key = knownKey ?? (await readOrCreateKey(session))
  if (!key) return undefined
  const digest = (part: unknown, length: number): string =>
    createHmac('sha256', key).update(JSON.stringify(part)).digest('base64url').slice(0, length)
  return [digest(whole, 16), ...releases.map((both) => both.map((it) => digest(it, 5)).join('.'))].join(' ')
}

export async function readIntentKey({
  kube,
  stateNamespace: namespace,
}: Session): Promise<string | undefined> {
  // The documented role may list the Secrets here, but not get one.
  const [secret] = await listAll(kube, SECRETS, { namespace, fieldSelector: `metadata.name=${KEY_NAME}` })
  return textAt(secret, ['data', 'key'])
}

function readOrCreateKey(session: Session): Promise<string | undefined> {
  const { kube, stateNamespace: namespace, log } = session
  const read = (): Promise<string | undefined> => readIntentKey(session)
  const create = async (): Promise<string> => {
    const key = randomBytes(32).toString('base64')
    await kube.create(SECRETS, {
      metadata: { namespace, name: KEY_NAME },
      type: 'shipstep/key',
      immutable: true,
      data: { key },
    })
    return key
  }
  return read()
    .then(
      async (found) =>
        found ?? (await create().catch(async (error: unknown) => (await read()) ?? Promise.reject(error))),
    )
    .catch((error: unknown) => {
      if (!(error instanceof ApiError)) throw error
      log.warn(
        `Secret ${namespace}/${KEY_NAME} cannot be made, so a retry of this run will count as a new deploy. ${error.message}`,
      )
      return undefined
    })
}
