import { parseArgoCdSettings } from '../../src/clients/argocd/settings.ts'
import { DEFAULT_TRACKING, withTracking } from '../../src/clients/argocd/tracking.ts'
import { fieldPath } from '../../src/objects/fields/field-path.ts'
import { FieldSet } from '../../src/objects/fields/field-set.ts'
import { helmOwnerMetadata, withMetadata } from '../../src/objects/helm-metadata.ts'
import { idOf, keyOf, kindKeyOf } from '../../src/objects/object.ts'
import { changeSetOf } from '../../src/plan/diff/change-set.ts'
import { readLivePairs } from '../../src/plan/diff/pair.ts'
import { predictFromManifests } from '../../src/plan/diff/predict.ts'
import { applicationUnit } from '../../src/plan/sources/argocd/sync-targets.ts'
import { PLAIN_SETTINGS } from '../../src/plan/sources/helm/settings.ts'
import { manifestsSource } from '../../src/plan/sources/manifests/source.ts'

// Change sets from plain values, with no cluster and no Helm.

const originOf = ({ metadata }) => (metadata.annotations?.['helm.sh/hook'] ? 'hook' : 'template')
const rendered = (templates = [], crds = []) => [
  ...crds.map((manifest) => ({ manifest, origin: 'crds', file: '', line: 0 })),
  ...templates.map((manifest) => ({ manifest, origin: originOf(manifest), file: '', line: 0 })),
]

/**
 * `releases` has, by name, what each `was` (unless it is new) and `is`, its `crds`, its `settings`, and any other fields
 * of its unit. The objects that they had are live, as are those in `live`. `facts` stands for what the API server would
 * have said, by an object's name, and `set` for the facts about the whole.
 */
export async function changeSetFrom({ releases, live = [], facts = {}, set = {}, syncPolicy }) {
  const bundle = (name, objects, settings = {}) => ({
    name,
    namespace: 'n',
    objects,
    appliedBy: { helm: { ...PLAIN_SETTINGS, serverSide: true, ...settings } },
  })
  const entries = Object.entries(releases)
  const older = entries.filter(([, { was }]) => was).map(([name, { was }]) => bundle(name, rendered(was)))
  const newer = entries.map(([name, it]) => bundle(it.name ?? name, rendered(it.is, it.crds), it.settings))
  const state = await manifestsSource(newer, { older }).load()
  for (const [index, [, { was, is, crds, settings, needs = [], ...more }]] of entries.entries())
    Object.assign(state.units[index], more, { needs: state.units.filter(({ name }) => needs.includes(name)) })
  if (syncPolicy) state.units = state.units.map((unit) => asApplication(unit, syncPolicy, state.discovery))
  state.skipped = state.units.filter(({ skipped }) => skipped)
  state.units = state.units.filter(({ skipped }) => !skipped)

  const stored = [
    ...[...state.units, ...state.skipped].flatMap((unit) =>
      unit.previous.map((manifest) =>
        syncPolicy ? manifest : withMetadata(manifest, helmOwnerMetadata(unit)),
      ),
    ),
    ...live,
  ].map((object) => ({ ...object, metadata: { uid: object.metadata.name, ...object.metadata } }))
  const read = async (_, id) =>
    stored.findLast((it) => keyOf({ ...idOf(it), namespace: id.namespace }) === keyOf(id))
  const changes = (await readLivePairs(state, read)).map((change) => ({
    ...predictFromManifests(change, undefined),
    ...facts[change.id.name],
  }))
  return { ...changeSetOf(state, changes), ...set }
}

function asApplication(release, syncPolicy, discovery) {
  const { name, action, objects, previous, chart, previousChart } = release
  const application = {
    metadata: { name, namespace: 'argocd' },
    spec: { destination: { namespace: 'n' }, syncPolicy },
  }
  const tracking = { ...DEFAULT_TRACKING, instanceName: name }
  const marked = (manifest) => withTracking(manifest, tracking, 'n')
  return applicationUnit(
    application,
    { discovery, tracking, settings: parseArgoCdSettings(undefined, 'argocd') },
    {
      action,
      release,
      chart,
      previousChart,
      objects: objects.map((it) => ({ ...it, manifest: marked(it.manifest), origin: originOf(it.manifest) })),
      previous: previous.map(marked),
    },
  )
}

/** The same scenario, with an Application in the place of each release. */
export const throughArgoCd = (scenario, syncPolicy = {}) => ({
  ...scenario,
  syncPolicy: { automated: { prune: true }, ...syncPolicy },
})

/** Answers the rules' queries from the scenario's `live` objects, and its `admit`, a stand-in for admission. `hidden` kinds are forbidden. */
export const answerFrom =
  ({ live = [], admit = () => undefined, hidden = [] }) =>
  async ({ objects, searches, pods }) => {
    const stored = live.map((it) => ({
      ...it,
      metadata: { namespace: 'n', uid: it.metadata.name, ...it.metadata },
    }))
    const ofKind = (kind) =>
      hidden.includes(kind.kind) ? undefined : stored.filter((it) => kindKeyOf(idOf(it)) === kindKeyOf(kind))
    for (const it of objects) {
      const found = ofKind(it.subject)?.filter(({ metadata }) => metadata.name === it.subject.name)
      it.answer = found && (found[0] ?? null)
    }
    for (const it of searches) it.answer = ofKind(it.subject.kind)?.filter(it.subject.matches)
    for (const it of pods) it.answer = { warnings: [], ...admit(it.subject) }
  }

/** One release, `app`, goes from these objects to those. */
export const upgrade = (was, is, { settings, facts, live, set, admit, hidden, ...more } = {}) => ({
  releases: { app: { was, is, settings, ...more } },
  facts,
  live,
  set,
  admit,
  hidden,
})

/** The object, with a field that this manager has set. */
export const editedBy = (manager, object, ...keys) => ({
  ...object,
  metadata: {
    ...object.metadata,
    managedFields: [
      { manager, operation: 'Update', fieldsV1: new FieldSet([fieldPath(...keys)]).toFieldsV1() },
    ],
  },
})

export const tally = (count, ...details) => ({ count, examples: count > 0 ? ['n/w'] : [], details })

export const history = (status) => {
  const record = { name: 'sh.helm.release.v1.app.v2', creationTimestamp: '2020-01-01T00:00:00Z' }
  const latest = { status, record, storage: { group: '', kind: 'Secret' } }
  return { latest, current: latest }
}

const verdict =
  (severity) =>
  (name, says = '', ...offers) => ({ severity, name, says, offers })
export const [error, warning] = [verdict('error'), verdict('warning')]

/** The settings of a release before which helmfile runs this. */
export const command = (command, ...args) => ({ helmfileHooks: [{ event: 'presync', command, args }] })
