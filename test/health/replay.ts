// Plays a recording of the real node to the verifier, on a clock of its own.
import { ApiError } from '../../src/clients/kube/api-error.ts'
import { KubeClient } from '../../src/clients/kube/client.ts'
import { Discovery } from '../../src/clients/kube/discovery.ts'
import { rewrittenFilesOf } from '../../src/deploy/health-targets.ts'
import { hasHealth } from '../../src/health/assess.ts'
import { decodeBaselines, encodeBaseline } from '../../src/health/baseline.ts'
import { toHealthEntry } from '../../src/health/entry.ts'
import { readHealth } from '../../src/health/snapshot.ts'
import { isOldDamage, VerificationTracker } from '../../src/health/tracker.ts'
import { idOf, keyOf } from '../../src/objects/object.ts'
import { Secrets } from '../../src/objects/secrets/secrets.ts'
import { valueAt } from '../../src/objects/value-at.ts'
import { changeBetween } from '../../src/plan/model/change.ts'
import { KINDS } from '../node/recording.ts'

const DISCOVERY = new Discovery([
  {
    kind: 'APIGroupDiscoveryList',
    items: Object.entries(KINDS).map(([group, kinds]) => ({
      metadata: { name: group },
      versions: [
        {
          version: 'v1',
          resources: kinds.map((kind) => ({
            resource: `${kind.toLowerCase()}s`,
            responseKind: { kind },
            scope: 'Namespaced',
          })),
        },
      ],
    })),
  },
])

/** A STAND-IN for the connection to the API server. It answers reads with what the real one had at the time `now`. */
class RecordedTransport {
  now = 0
  throttle = { run: (send) => send() }
  #steps
  #collections = new Map()

  constructor(steps) {
    this.#steps = [...steps]
  }

  get clockOffsetMs() {
    return this.now - Date.now()
  }

  async send({ path, query = {} }, decode) {
    while (this.#steps[0]?.at <= this.now) {
      const { path, isDeleted, object } = this.#steps.shift()
      const others = (this.#collections.get(path) ?? []).filter(
        (it) => it.metadata.uid !== object.metadata.uid,
      )
      this.#collections.set(path, isDeleted ? others : [...others, object])
    }
    const [, collection, name] = /^(.*\/namespaces\/[^/]+\/[^/]+)\/?(.*)$/.exec(path)
    const items = (this.#collections.get(collection) ?? []).filter((it) => matches(it, query))
    const reply = name ? items.find(({ metadata }) => metadata.name === name) : { items, metadata: {} }
    if (!reply) throw new ApiError({ path }, { statusCode: 404, headers: {} }, '')
    return decode({ text: () => JSON.stringify(reply), head: () => '', warnings: [] })
  }
}

function matches(object, { fieldSelector = '', labelSelector = '' }) {
  const fields = [...fieldSelector.matchAll(/([^,=]+)=([^,]+)/g)]
  const labels = [...labelSelector.matchAll(/([^, ]+) in \((.+?)\)/g)]
  return (
    fields.every(([, field, value]) => valueAt(object, field.split('.')) === value) &&
    labels.every(([, key, value]) => object.metadata.labels?.[key] === value)
  )
}

/** Reads the baseline, and then looks every `pauseMs`. Past its end, a recording stays as it was last. */
export async function replay(
  { steps, deployedAt, verifiedAt },
  { name, before = [], after },
  limits,
  pauseMs,
) {
  const transport = new RecordedTransport(steps)
  const session = { kube: new KubeClient(transport), kubectl: ['kubectl'], readConcurrency: 8 }
  const placed = (object) => ({ ...idOf(object), namespace: name })
  const earlierOf = (object) => before.find((it) => keyOf(idOf(it)) === keyOf(idOf(object)))
  const rewritten = rewrittenFilesOf(
    after.map((it) => ({ id: placed(it), ...changeBetween(earlierOf(it), it) })),
  )
  const readAt = async (time: number, objects, baseline?) => {
    transport.now = time
    const targets = objects
      .filter(({ metadata }) => !metadata.annotations?.['helm.sh/hook'])
      .map((it) => ({ release: 'app', role: 'template', id: placed(it) }))
      .filter(({ id }) => hasHealth(id))
    const options = { before: baseline, rewritten, countsRestarts: true, discovery: DISCOVERY }
    return (await readHealth(session, targets, options)).assessments
  }
  const earlier = (await readAt(deployedAt, before)).map((it) => ({ ...it, ...it.health }))
  const baseline = decodeBaselines([{ objects: encodeBaseline(earlier) }])

  const tracker = new VerificationTracker(limits)
  const said = new Set()
  for (let elapsed = 0; ; elapsed += pauseMs) {
    // A watch reports a moment after a read would have.
    const verdict = tracker.addSnapshot(await readAt(verifiedAt + 500 + elapsed, after, baseline), elapsed)
    const entries = tracker.assessments.map((it) => toHealthEntry(it, new Secrets(), isOldDamage(it)))
    for (const { message } of entries) said.add(message)
    if (verdict) return { verdict, entries, everSaid: [...said].join('\n') }
  }
}
