import { createPrivateKey, X509Certificate } from 'node:crypto'
import type { Difference } from '../../../objects/compare.ts'
import { GATEWAYS, INGRESSES, isSecret } from '../../../objects/kinds.ts'
import { describeObject, keyOf, type Manifest } from '../../../objects/object.ts'
import { nodesAt, textAt } from '../../../objects/value-at.ts'
import { failsClosed } from '../../../objects/webhook.ts'
import { hasPods } from '../../../objects/workload.ts'
import { listOf } from '../../../util/text.ts'
import type { ChangeSet } from '../../diff/change-set.ts'
import { isVolatile } from '../../diff/volatile.ts'
import type { Change } from '../../model/change.ts'
import { futureStateOf, type ObjectTimeline } from '../future-state/future-state.ts'
import { referencesOf, refersTo } from '../future-state/references.ts'
import { isRestartedAfter } from '../future-state/restarts.ts'
import { type ChangeRule, eachChange, type RuleVerdict } from '../rule.ts'

// A workload that reads only the CA is a client, and not the server.
const CA_KEY = /^ca\b/i
const BCRYPT = /\$2[aby]\$\d\d\$[./\w]{53}/g
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g

export const secretRegenerated: ChangeRule = {
  id: 'secret-regenerated',
  check: eachChange((change, changeSet) => {
    if (!isSecret(change.id) || change.action !== 'update') return undefined
    const changed = change.fields.filter(({ path, before }) => path[0] === 'f:data' && before !== undefined)
    // The users are asked for before the second render has shown what is random.
    const future = futureStateOf(changeSet)
    const users = changed.some(({ after }) => certificatesIn(after).length > 0)
      ? future.referrersOf(change.id, future.workloadKinds()).filter(({ last }) => hasPods(last))
      : []
    const random = changed.filter((it) => isVolatile(change, it.path) && !differsOnlyInSalt(it))
    const keysOf = (fields: typeof random): string =>
      listOf(fields.flatMap(({ path }) => path[1]?.slice(2) ?? []))

    const stale = users.filter((it) => !isRestartedAfter(change, it, changeSet))
    const certificates = random.flatMap(({ after }) => certificatesIn(after))
    // The clients of an Ingress or a Gateway are outside the cluster, and no restart gives them the new CA.
    const isPublic = future.touchedOf([INGRESSES, GATEWAYS]).some(({ last }) => refersTo(last, change.id))
    const isRenewal = certificates.length > 0 && users.length > 0 && !isPublic
    const callers = isRenewal && stale.length > 0 ? callersTrusting(certificates, changeSet) : []
    const isExplained = isRenewal && (stale.length === 0 || callers.length > 0)
    const others = isExplained ? random.filter(({ after }) => !belongsTo(certificates, after)) : random
    const verdicts: RuleVerdict[] = callers.length > 0 ? [webhookVerdict(change, callers, stale)] : []
    if (others.length === 0) return verdicts
    return verdicts.concat({
      severity: 'warning',
      message: `The chart gives ${keysOf(others)} a new random value at every sync, so whatever relies on the old one may stop working`,
      fix: "Pass the live value to the chart, or use the chart's setting for an existing Secret.",
    })
  }),
}

/** An object by which the API server calls a workload, and whose `caBundle` the sync replaces. */
interface Caller {
  change: Change
  failsClosed: boolean
}

/** The kubelet updates a mounted file, and many servers read that again. So only one that reads it once is sure to fail. */
function webhookVerdict(secret: Change, callers: Caller[], stale: ObjectTimeline[]): RuleVerdict {
  const readsOnce = ({ last }: ObjectTimeline): boolean =>
    referencesOf(last).some(
      ({ isReadAtStart, target, part = '' }) =>
        isReadAtStart && keyOf(target) === keyOf(secret.id) && !CA_KEY.test(part),
    )
  const isRequired = callers.some((it) => it.failsClosed)
  const isCertain = stale.every(readsOnce)
  const names = (objects: Pick<Change, 'id'>[]): string =>
    listOf(
      objects.map(({ id }) => describeObject(id)),
      3,
    )
  return {
    severity: isCertain && isRequired ? 'error' : 'warning',
    message: `The chart makes a new certificate at every sync. ${names(callers.map((it) => it.change))} will trust only that, and nothing restarts ${names(stale)}. ${isCertain ? 'It cannot' : 'Unless it can'} reload the certificate, ${isCertain ? 'so ' : ''}${isRequired ? 'every request that the API server sends it will fail' : 'the API server will pass it over'}`,
    fix: "Put a checksum of the certificate in the Pod template, or use the chart's setting for an existing Secret or for cert-manager.",
    acceptIf: 'it reloads the certificate, or you will restart it',
  }
}

/** Finds the webhooks, APIServices and conversions that get a new CA, which has signed one of these certificates. */
function callersTrusting(certificates: X509Certificate[], { changes }: ChangeSet): Caller[] {
  return changes.flatMap((change) => {
    const old = clientsOf(change.before).map(({ caBundle }) => caBundle)
    const trusting = clientsOf(change.after).filter(
      ({ caBundle }) =>
        !old.includes(caBundle) &&
        certificatesIn(caBundle).some((ca) =>
          certificates.some((it) => it.issuer === ca.subject && it.verify(ca.publicKey)),
        ),
    )
    return trusting.length > 0 ? { change, failsClosed: trusting.some(failsClosed) } : []
  })
}

function clientsOf(object: Manifest | undefined): { caBundle?: string; failurePolicy?: string }[] {
  const holders = ['webhooks', 'spec.conversion.webhook', 'spec'].flatMap((path) => nodesAt(object, path))
  return holders.map((it) => ({
    caBundle: textAt(it.clientConfig ?? it, ['caBundle']),
    failurePolicy: textAt(it, ['failurePolicy']),
  }))
}

/** `htpasswd` hashes the same password with a new salt at each render. A new password shows in a key of its own. */
function differsOnlyInSalt({ before, after }: Difference): boolean {
  return decode(before).replace(BCRYPT, '') === decode(after).replace(BCRYPT, '')
}

/** Whether a value is a certificate, or the key of one of these. Any other key may have signed or encrypted something. */
function belongsTo(certificates: X509Certificate[], base64: unknown): boolean {
  try {
    return (
      certificatesIn(base64).length > 0 ||
      certificates.some((it) => it.checkPrivateKey(createPrivateKey(decode(base64))))
    )
  } catch {
    return false
  }
}

function certificatesIn(base64: unknown): X509Certificate[] {
  return (decode(base64).match(CERTIFICATE) ?? []).flatMap((pem) => {
    try {
      return new X509Certificate(pem)
    } catch {
      return []
    }
  })
}

function decode(base64: unknown): string {
  return typeof base64 === 'string' ? Buffer.from(base64, 'base64').toString() : ''
}
