import pLimit, { type LimitFunction } from 'p-limit'
import { orApiError, unlessForbidden } from '../../clients/kube/api-error.ts'
import type { Discovery } from '../../clients/kube/discovery.ts'
import { listAll } from '../../clients/kube/pages.ts'
import type { Request } from '../../clients/kube/transport.ts'
import { helmOwner } from '../../objects/helm-metadata.ts'
import { asKind, isKind, isService, WEBHOOK_CONFIGURATIONS } from '../../objects/kinds.ts'
import { idOf, type LiveObject, namespacedName, parseNamespacedName } from '../../objects/object.ts'
import { failsClosed, type Webhook, webhooksIn } from '../../objects/webhook.ts'
import type { Session } from '../../state/session.ts'
import { listOf } from '../../util/text.ts'
import { type BaselineLookup, fingerprintOf } from '../baseline.ts'
import { FAULT_TOLERANCE_MS, failedHealth, type Health } from '../health.ts'
import { FEW_ATTEMPTS } from '../reader.ts'
import type { Assessment } from '../snapshot.ts'
import type { HealthTarget } from '../targets.ts'
import { readTrialWrites } from './trial-write.ts'

/** What a dry run has shown of one webhook. `error` is the API server's, if it could not call a webhook for that write. */
interface Trial {
  name: string
  isConclusive: boolean
  error?: string
}

// A mounted certificate reaches a running Pod only after a minute or two.
const CERTIFICATE_MS = 3 * FAULT_TOLERANCE_MS
// The API server's error may quote the webhook's reply, so only these phrases of it are kept.
const CAUSES =
  /x509: [\w ,.*:-]+|no endpoints available for service "[\w-]+"|service "[\w-]+" not found|no service port \d+ found|connection (refused|reset)|no route to host|no such host|context deadline exceeded|i\/o timeout|HTTP response to HTTPS client|could not find the requested resource/
const UNLISTED: Health = { status: 'unknown', summary: 'this user may not list its kind', cause: 'forbidden' }

/** Finds out, by dry runs, whether the API server can call the webhooks that some releases may have broken. */
export class WebhookProber {
  /** The user could not list the configurations at the last read. */
  isForbidden = false
  readonly #session: Session
  readonly #discovery: Discovery
  readonly #releases: string[]
  /** The namespaces in which the releases have anything, each with one of those releases. */
  readonly #places: Map<string, string>
  /** The releases' Services, as `namespace/name`, each with its release. */
  readonly #services: Map<string, string>
  readonly #shipped: HealthTarget[]
  /** The dry run that has last reached each webhook. */
  readonly #writes = new Map<string, Request>()

  constructor(session: Session, discovery: Discovery, releases: string[], targets: HealthTarget[]) {
    this.#session = { ...session, kube: session.kube.withGuard({ maxAttempts: 1 }) }
    this.#discovery = discovery
    this.#releases = releases
    this.#shipped = targets.filter(({ release, role }) => role === 'probe' && releases.includes(release))
    const own = targets.filter(({ release, role }) => role === 'template' && releases.includes(release))
    this.#services = new Map(
      own.flatMap(({ id, release }) => (isService(id) ? [[namespacedName(id), release]] : [])),
    )
    this.#places = new Map([
      ...own.map(({ id, release }) => [id.namespace, release] as const),
      ...releases.map((release) => [parseNamespacedName(release).namespace, release] as const),
    ])
  }

  /** Lists the configurations anew each time, since an operator may register its own once it runs. */
  async read(before?: BaselineLookup): Promise<Assessment[]> {
    const { kube, readConcurrency } = this.#session
    if (this.#releases.length === 0) return []
    const limit = pLimit(readConcurrency)
    const ofKinds = WEBHOOK_CONFIGURATIONS.map(async (resource) => {
      const items = await unlessForbidden(listAll<LiveObject>(kube.withGuard(FEW_ATTEMPTS), resource, {}))
      this.isForbidden = !items
      const assessing = items?.map((it) => this.#assess(asKind(resource, it), before, limit))
      if (assessing) return (await Promise.all(assessing)).flat()
      return this.#shipped.flatMap((it) =>
        isKind(it.id, resource) ? { ...it, health: UNLISTED, restarts: [] } : [],
      )
    })
    return (await Promise.all(ofKinds)).flat()
  }

  async #assess(
    live: LiveObject,
    before: BaselineLookup | undefined,
    limit: LimitFunction,
  ): Promise<Assessment[]> {
    const id = idOf(live)
    const webhooks = webhooksIn(live).filter((it) => failsClosed(it) && it.rules?.length)
    // A neighbour's webhook may have nothing to do with the releases, so it is only ever held against its baseline.
    const mayBeNeighbour = !before || before(id)
    const release = this.#releaseOf(live, webhooks) ?? (mayBeNeighbour && this.#neighbourOf(live, webhooks))
    if (!release || webhooks.length === 0) return []
    const tried = await limit.map(webhooks, (webhook) => this.#try(live, webhook, release))
    // Of several webhooks that are down, the server names any one. So what another configuration's hides counts as down
    // for the baseline, and as untried afterwards.
    const isOwn = ({ error }: Trial): boolean => !error || webhooks.some(({ name }) => isAbout(error, name))
    const trials = tried.map((it) => (!before || isOwn(it) ? it : { name: it.name, isConclusive: false }))
    // A configuration is old damage if the same calls failed before, whatever else has changed in it.
    const calls = webhooks
      .filter((_, index) => tried[index]?.error)
      .map(({ clientConfig: to, rules, namespaceSelector, objectSelector }) => [
        to?.url ?? to?.service,
        rules,
        namespaceSelector,
        objectSelector,
      ])
    const fingerprint = fingerprintOf(calls)
    const health = configurationHealth(live, trials)
    return [{ release, id, role: 'probe', health, fingerprint, before: before?.(id), restarts: [] }]
  }

  /** Returns the release that ships the configuration, or the Service that it names. */
  #releaseOf({ metadata }: LiveObject, webhooks: Webhook[]): string | undefined {
    const owner = helmOwner(metadata)
    if (owner && this.#releases.includes(namespacedName(owner))) return namespacedName(owner)
    const services = webhooks.flatMap(({ clientConfig }) => clientConfig?.service ?? [])
    return services.map((it) => this.#services.get(namespacedName(it))).find(Boolean)
  }

  /** Returns a release in the namespace of the webhooks' workload and certificate. */
  #neighbourOf({ metadata }: LiveObject, webhooks: Webhook[]): string | undefined {
    return webhooks
      .map(({ clientConfig }) => clientConfig?.service?.namespace ?? helmOwner(metadata)?.namespace)
      .map((namespace) => namespace && this.#places.get(namespace))
      .find(Boolean)
  }

  async #try({ kind, metadata }: LiveObject, webhook: Webhook, release: string): Promise<Trial> {
    const { kube, env } = this.#session
    const { name, clientConfig, matchConditions = [] } = webhook
    // No container runs in a cluster of `shipstep/testing`, so nothing answers behind a Service.
    if (env.SHIPSTEP_TEST_NO_NODES && clientConfig?.service) return { name, isConclusive: false }
    const key = `${metadata.uid} ${metadata.generation} ${name}`
    const home = parseNamespacedName(release).namespace
    const known = this.#writes.get(key)
    const writes = known ? [known] : await readTrialWrites(kube, this.#discovery, webhook, home)
    for (const write of writes) {
      this.#writes.set(key, write)
      const reply = await orApiError(kube.send(write, () => undefined))
      if (reply?.isWebhookDown) return { name, isConclusive: true, error: reply.message }
      if (reply && isAbout(reply.message, name)) return { name, isConclusive: true }
      // The server finds a name taken only after admission, and validates between the two kinds of webhook.
      const hasPassed =
        !reply || reply.status === 409 || (reply.status === 422 && kind.startsWith('Mutating'))
      if (hasPassed && matchConditions.length === 0) return { name, isConclusive: true }
    }
    this.#writes.delete(key)
    return { name, isConclusive: false }
  }
}

function configurationHealth(live: LiveObject, trials: Trial[]): Health {
  const namesOf = (some: Trial[]): string =>
    listOf(
      some.map(({ name }) => name),
      2,
    )
  const [down, untried] = [trials.filter(({ error }) => error), trials.filter((it) => !it.isConclusive)]
  const error = down[0]?.error
  const named = trials.filter(({ name }) => down.some((it) => isAbout(it.error ?? '', name)))
  if (error)
    return failedHealth(
      live,
      `the API server cannot call its webhook ${namesOf(named)}, and so refuses every write that it matches`,
      [
        `The cause: ${CAUSES.exec(error)?.[0].trim() ?? 'it gives no valid answer'}`,
        'Check that its Pods run, and restart them if its certificate has changed.',
      ],
      error.includes('x509') ? CERTIFICATE_MS : FAULT_TOLERANCE_MS,
    )
  return untried.length > 0
    ? { status: 'unknown', summary: `no dry run is known to have reached its webhook ${namesOf(untried)}` }
    : { status: 'healthy', summary: 'its webhooks answer a dry run' }
}

function isAbout(message: string, webhook: string): boolean {
  return message.includes(`webhook "${webhook}"`)
}
