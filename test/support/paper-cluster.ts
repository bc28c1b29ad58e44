import { Discovery } from '../../src/clients/kube/discovery.ts'
// A STAND-IN for a cluster, Helm and helmfile, on which whole runs take a millisecond. The task list, the executor, the
// journal, the ledger and the choice of revisions are the real ones. `test/deploy/histories.test.ts` has the mocks that go with it.

import { workOfSync, workOfUp } from '../../src/commands/pending-work.ts'
import { workOfRollback } from '../../src/commands/rollback/rollback.ts'
import { execute } from '../../src/deploy/execute.ts'
import { readJournal, releaseSeen } from '../../src/deploy/recover.ts'
import { readRollbackTargets } from '../../src/plan/sources/helm/rollback/revisions.ts'
import { abandonedRevisions } from '../../src/state/ledger/history.ts'
import { syncedFor } from '../../src/state/ledger/next-ledger.ts'
import { InterruptedError, UnhealthyError } from '../../src/util/errors.ts'
import { historyOf } from './paper-helm.ts'

const label = ({ name }) => `ns/${name}`

/**
 * A release's content is a word. One that starts with `fails` fails in Helm, and one with `crashes` is unhealthy.
 * `revisions` has each release's, oldest first.
 */
export class PaperCluster {
  revisions = new Map()
  #stored
  #count = 0
  #trouble = { ticks: Infinity, how: '' }
  #isDead = false

  contentOf(name: string) {
    return this.revisions.get(name)?.at(-1)?.content
  }

  /** Adds a revision, as Helm does. */
  add(name: string, content: string, more = {}) {
    const all = this.revisions.get(name) ?? []
    const revision = {
      number: (all.at(-1)?.number ?? 0) + 1,
      uid: `uid${++this.#count}`,
      status: 'pending-upgrade',
      content,
      ...more,
    }
    this.revisions.set(name, [...all, revision])
    return () => {
      revision.status = content.startsWith('fails') ? 'failed' : 'deployed'
      if (revision.status === 'deployed')
        for (const it of all) it.status = it.status.replace('deployed', 'superseded')
      return revision.status === 'deployed'
    }
  }

  async ledger() {
    return (await readJournal(this.#session(''))).ledger
  }

  /** `apply`, `sync`, or `up` to a version. `trouble` is `{ how: 'killed' | 'cancelled', ticks }`. */
  async deploy({ command, file, environment, desired, only, to, verifies = true, trouble }) {
    const session = this.#session(`run${++this.#count}`, trouble)
    const journal = await readJournal(session)
    const { ledger } = journal
    const step = { id: 'step', run() {} }
    const modules = { upgrades: to ? [{ version: to, pre: [step], post: [step] }] : [], strays: [] }
    const work = {
      ...(to
        ? workOfUp(modules, ledger, { from: '1.0.0', sync: true })
        : workOfSync(modules, { ...ledger, newestModule: null })),
      verifies,
    }
    const synced = to ? syncedFor(ledger, { to, hasPreSteps: work.pre.length > 0 }) : {}
    const releases = Object.entries(desired)
      .filter(([name]) => !only || name === only)
      .map(([name, content]) => {
        const history = historyOf(this, name, abandonedRevisions(ledger))
        if (history?.latest.status.startsWith('pending')) throw new Error(`${name} is stuck`)
        const isUnchanged = history?.latest.status === 'deployed' && this.contentOf(name) === content
        const skipped = isUnchanged && (command === 'apply' || label({ name }) in synced) ? {} : undefined
        const settings = { runsHooks: true, waits: false, helmfileHooks: [] }
        return {
          kind: 'release',
          namespace: 'ns',
          name,
          content,
          history,
          isUnchanged,
          skipped,
          settings,
          render: { renderHash: content },
        }
      })
    const inventory = {
      file,
      environment,
      checkout: 'here',
      releases: Object.keys(desired).map((name) => label({ name })),
    }
    const unsynced = to && inventory.releases.filter((it) => !(it in synced))
    const plan = this.#plan(releases, { kind: 'helmfile', inventory, gone: [] })
    const aim = { helmfile: { file, environment, checkout: 'here' }, environment, unsynced }
    const isPartial = unsynced?.some((it) => !releases.map(label).includes(it))
    return this.#run(session, journal, { work, first: plan, aim, isPartial, unplanned: [] })
  }

  /** `rollback`. It gives `blocked` where a finding would stop it. */
  async rollBack(choice, trouble?) {
    const session = this.#session(`run${++this.#count}`, trouble)
    const journal = await readJournal(session)
    const work = workOfRollback(journal.ledger, { choice, upgrades: [], verify: undefined })
    const { drafts, revisions, findings } = await readRollbackTargets(
      session,
      work.undoes,
      { major: 4, version: '4.2.0' },
      new Discovery([]),
      {},
    )
    if (work.isUpToDate) return { outcome: 'up-to-date', deploy: work.undoes }
    if (findings.some(({ severity }) => severity === 'error'))
      return { outcome: 'blocked', deploy: work.undoes }
    const releases = drafts.map((it) => ({ ...it, kind: 'release', target: revisions.get(label(it)) }))
    const first = this.#plan(releases, { kind: 'rollback' })
    const result = await this.#run(session, journal, { work, first, unplanned: work.undoes.releases })
    return { ...result, deploy: work.undoes, findings }
  }

  #plan(releases, deployer) {
    const units = releases.filter(({ skipped }) => !skipped)
    const tasks = [{ kind: 'helmfile', key: 'helm', after: [], isRecorded: true }]
    return { depth: 'full', units, releases, deployer, tasks, changes: [], remedies: [], findings: [] }
  }

  async #run(session, journal, preparation) {
    const { runId: id } = session.access
    const run = {
      ...preparation,
      session,
      journal,
      stepLimit: { ms: 0 },
      announcePlan() {},
      planAgain: async () => preparation.first,
    }
    const startedAt = new Date().toISOString()
    journal.open(session, {
      id,
      command: '',
      operator: '',
      from: null,
      to: null,
      status: 'running',
      startedAt,
      steps: [],
    })
    let outcome = preparation.isPartial ? 'partial' : 'succeeded'
    try {
      await execute({ ...run, health: this.#health(journal, preparation.work) })
      await journal.close('succeeded')
    } catch (error) {
      if (error instanceof TypeError || error.cause instanceof TypeError) throw error
      outcome = error instanceof InterruptedError ? 'interrupted' : 'failed'
      await journal.close(outcome).catch(() => {})
    }
    return { id, outcome: this.#isDead ? 'killed' : outcome }
  }

  /** What `performPlanned` does here: Helm's work for each release, and the events that `GatedHelm` has for it. */
  async sync({ run: { session, journal }, plan }) {
    const skipped = plan.releases
      .filter((it) => it.skipped)
      .map((it) => [label(it), it.history.latest.record.uid])
    journal.note({ type: 'releases-skipped', revisions: Object.fromEntries(skipped) })
    for (const release of plan.units) {
      const { name, target, action, isUnchanged } = release
      this.tick()
      journal.note({ type: 'release-started', release, by: 'helm' })
      if (!isUnchanged) journal.note({ type: 'wrote', by: 'other' })
      const hasSucceeded =
        action === 'uninstall'
          ? this.revisions.delete(name)
          : await this.#callHelm(release, target, session.access.runId)
      journal.note(releaseSeen(release, historyOf(this, name)))
      if (!hasSucceeded) throw new Error('Helm has failed')
    }
  }

  async #callHelm({ name, content }, target, runId) {
    const description = target && `Rollback to ${target.number}`
    const end = this.add(name, content ?? (await target.content()).contentHash, { runId, description })
    // An interrupted Helm still ends its revision.
    if (this.#trouble.how === 'killed') this.tick()
    return end()
  }

  /** A moment at which the run may be killed or cancelled. */
  tick() {
    if (this.#isDead) throw new Error('dead')
    if (this.#trouble.ticks-- !== 0) return
    this.#isDead = this.#trouble.how === 'killed'
    throw this.#isDead ? new Error('dead') : new InterruptedError('SIGTERM', 143)
  }

  #health(journal, { verifies }) {
    const isBroken = (release) => this.contentOf(release.slice(3))?.startsWith('crashes')
    const watched = new Set()
    const read = async (releases) => {
      const baselines = releases.map(label).map((release) => {
        watched.add(release)
        const objects = this.contentOf(release.slice(3)) ?? ''
        return {
          release,
          isOwed: verifies,
          objects,
          leaving: [],
          worst: isBroken(release) ? 'failed' : undefined,
        }
      })
      journal.note({ type: 'baseline-read', baselines })
    }
    const conclude = async () => {
      if (!verifies) return
      this.tick()
      const releases = [...watched]
      const damaged = releases.filter(isBroken)
      const wasSo = (release) =>
        journal.deploy.baselines.find((it) => it.release === release)?.objects ===
        this.contentOf(release.slice(3))
      const failing = damaged.filter((it) => !wasSo(it))
      journal.note({ type: 'verified', hasPassed: failing.length === 0, releases, failing, damaged })
      if (failing.length > 0) throw new UnhealthyError('unhealthy')
    }
    return {
      isOwed: verifies,
      readBaselineOfPlan: (plan) => read(plan.releases),
      readBaselineOfReleases: read,
      conclude,
    }
  }

  #session(runId, trouble = { ticks: Infinity, how: '' }) {
    this.#trouble = { ...trouble }
    this.#isDead = false
    const write = async (content) => {
      if (this.#trouble.how === 'killed') this.tick()
      this.#stored = { ...this.#stored, ...content }
      return this.#stored
    }
    const kube = {
      paper: this,
      get: async () => this.#stored,
      create: (_, it) => write(it),
      patch: (_, __, it) => write(it),
    }
    const { signal } = new AbortController()
    const secrets = { addFrom() {}, maskOutput: (text) => text }
    return {
      kube,
      secrets,
      env: {},
      helmfile: {},
      concurrency: 4,
      readConcurrency: 4,
      log: { info() {} },
      signal: () => signal,
      lockLost: signal,
      access: { mode: 'write', runId },
    }
  }
}
