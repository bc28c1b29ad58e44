import fc from 'fast-check'
import { describe, expect, test, vi } from 'vitest'
import { ShipstepError } from '../../src/util/errors.ts'
import { PaperCluster } from '../support/paper-cluster.ts'

vi.mock('../../src/clients/helm/records.ts', async (original) => {
  const { historyOf } = await import('../support/paper-helm.ts')
  return {
    ...(await original()),
    readHistory: async ({ paper }, _, { name }) => historyOf(paper, name),
    listRevisions: async () => [],
    markFailed: async (_, { stored }) => Object.assign(stored, { status: 'failed' }),
    listInstalled: async () => ({}),
  }
})
vi.mock('../../src/deploy/planned-tasks.ts', () => ({
  performPlanned: (execution) => execution.run.session.kube.paper.sync(execution),
  reportChanges() {},
  reportChangesOfFailure() {},
}))
vi.mock('../../src/deploy/run-step.ts', () => ({
  async runOrPreview({ session, journal }) {
    session.kube.paper.tick()
    journal.note({ type: 'wrote', by: 'step' })
  },
}))
vi.mock('../../src/plan/sources/helm/hand-over.ts', () => ({ handOverToHelm: async () => ({ objects: [] }) }))
vi.mock('../../src/state/intent.ts', () => ({
  readIntentKey: async () => undefined,
  digestIntent: async (_, whole, releases) => Buffer.from(JSON.stringify([whole, releases])).toString('hex'),
}))
vi.mock('../../src/state/copies.ts', async (original) => ({
  ...(await original()),
  listCopies: async () => [],
}))

const PROJECTS = [
  { file: 'shop.yaml', environment: 'prod', names: ['a', 'b', 'c'] },
  { file: 'shop.yaml', environment: 'staging', names: ['d', 'e'] },
  { file: 'blog.yaml', environment: 'prod', names: ['f'] },
]
const [SHOP, STAGING] = PROJECTS
const isGood = (content) => content.startsWith('v')

const trouble = fc.option(fc.record({ how: fc.constantFrom('killed', 'cancelled'), ticks: fc.nat(9) }), {
  nil: undefined,
  freq: 2,
})
const project = fc.constantFrom(0, 0, 0, 1, 2)
const edits = fc.array(fc.tuple(fc.nat(2), fc.constantFrom('v', 'v', 'v', 'fails', 'crashes')), {
  maxLength: 3,
})
const deploy = fc.record({
  command: fc.constantFrom('apply', 'apply', 'sync', 'up'),
  project,
  edits,
  only: fc.option(fc.nat(2), { nil: undefined, freq: 2 }),
  verifies: fc.constantFrom(true, true, false),
  rollsBack: fc.boolean(),
  trouble,
})
const action = fc.oneof(
  { arbitrary: deploy, weight: 5 },
  { arbitrary: fc.record({ command: fc.constant('again'), trouble, rollsBack: fc.boolean() }), weight: 2 },
  {
    arbitrary: fc.record({ command: fc.constant('rollback'), project, pick: fc.option(fc.nat(9)), trouble }),
    weight: 2,
  },
  { arbitrary: fc.record({ command: fc.constant('by hand'), project, index: fc.nat(2) }), weight: 1 },
)

/** Plays a history, and keeps its own account of what each run has set out to do. */
class Player {
  paper = new PaperCluster()
  desired = PROJECTS.map(({ names }) => Object.fromEntries(names.map((name) => [name, 'v0'])))
  runs = new Map()
  tally = { undone: 0, retried: 0 }
  #count = 0
  #last

  async play({ command, ...action }) {
    const { names } = PROJECTS[action.project ?? 0]
    if (command === 'by hand') {
      const name = names[action.index % names.length]
      // Helm would refuse a release that is pending.
      if (!this.paper.revisions.get(name)?.at(-1).status.startsWith('pending'))
        this.paper.add(name, `v${++this.#count} by hand`)()
    } else if (command === 'rollback') {
      const { file, environment } = PROJECTS[action.project]
      const runId = [...this.runs.keys()].at(-1 - action.pick)
      await this.rollBack(
        action.pick === null ? { environment, helmfile: { file } } : { runId },
        action.trouble,
      )
    } else if (command !== 'again') {
      const index = command === 'up' ? 0 : action.project
      const own = PROJECTS[index].names
      for (const [at, kind] of action.edits)
        this.desired[index][own[at % own.length]] = `${kind}${++this.#count}`
      this.#last = {
        ...action,
        command,
        ...PROJECTS[index],
        desired: { ...this.desired[index] },
        only: own[action.only],
      }
      await this.deploy(this.#last)
    } else if (this.#last) await this.deploy({ ...this.#last, ...action })
    await this.expectHonestLedger()
  }

  async deploy(request) {
    const { version } = await this.paper.ledger()
    const to = request.command === 'up' ? `${Number.parseInt(version ?? '1', 10) + 1}.0.0` : undefined
    const { id, outcome } = await this.paper.deploy({ ...request, to })
    const selected = Object.entries(request.desired).filter(
      ([name]) => !request.only || name === request.only,
    )
    this.runs.set(id, { aim: to ?? JSON.stringify(selected), outcome })
    if (outcome === 'succeeded')
      expect(selected.map(([name]) => [name, this.paper.contentOf(name)])).toEqual(selected)
    // Promise 5: a version is recorded only for what is deployed.
    const now = await this.paper.ledger()
    if (to && now.version === to)
      for (const name of request.names)
        expect(this.paper.revisions.get(name).at(-1)).toMatchObject({
          status: 'deployed',
          content: expect.not.stringContaining('hand'),
        })
    expect(now.version === to).toBe(Boolean(to) && outcome === 'succeeded')
    if (outcome === 'failed' && request.rollsBack) await this.rollBack({ runId: id })
    return outcome
  }

  async rollBack(choice, trouble?) {
    const before = structuredClone(this.paper.revisions)
    const { outcome, deploy } = await this.paper
      .rollBack(choice, trouble)
      .catch((error) => (error instanceof ShipstepError ? {} : Promise.reject(error)))
    if (!deploy) return expect(this.paper.revisions).toEqual(before)

    // A deploy is a run with its retries: all have one aim, and none but the last has finished it.
    const runs = deploy.runs.map((id) => this.runs.get(id))
    expect(new Set(runs.map(({ aim }) => aim)).size).toBe(1)
    if (deploy.rollbacks.length === 0)
      expect(runs.slice(0, -1).map((it) => it.outcome)).not.toContain('succeeded')
    if (choice.environment)
      expect(deploy.helmfile).toMatchObject({ environment: choice.environment, ...choice.helmfile })
    this.tally.retried += Number(runs.length > 1)
    for (const [name, revisions] of before) this.#expectUndone(name, revisions, deploy, outcome)
  }

  /** Promise 4, and its reverse: what the deploy did change is taken back. */
  #expectUndone(name, revisions, { runs, rollbacks }, outcome) {
    const now = this.paper.revisions.get(name)?.at(-1)
    const isOwn = ({ runId }) => runs.includes(runId)
    const latest = revisions.at(-1)
    if (now?.uid === latest.uid) {
      const isNew = revisions.filter(({ content }) => content === latest.content).every(isOwn)
      return expect(outcome === 'succeeded' && isNew, `${name} has stayed`).toBe(false)
    }
    this.tally.undone++
    expect(revisions.some(isOwn), `${name} is not the deploy's`).toBe(true)
    // Of all that was in place since the revision that it went back to, nothing good and foreign has been taken away.
    const target = now ? Number(now.description.split(' ').at(-1)) : 0
    const deployed = revisions.filter(isOwn).map(({ content }) => content)
    const start = revisions.findLast((it) => isOwn(it) || rollbacks.includes(it.runId)).number
    const lost = revisions.filter(
      (it) =>
        it.number > target &&
        isGood(it.content) &&
        it.status !== 'failed' &&
        !it.status.startsWith('pending') &&
        it.content !== now?.content &&
        !deployed.includes(it.content) &&
        (it.number < start ? !this.#wasUndone(it, revisions) : it === latest),
    )
    expect(lost, `${name} has lost`).toEqual([])
  }

  #wasUndone({ number }, revisions) {
    return revisions.some(
      (it) => it.number > number && it.description && Number(it.description.split(' ').at(-1)) < number,
    )
  }

  /** Promise 5: each release that counts as synced is deployed, at the revision on record. */
  async expectHonestLedger() {
    const { partial } = await this.paper.ledger()
    for (const [release, uid] of Object.entries(partial?.synced ?? {}))
      expect(this.paper.revisions.get(release.slice(3)).at(-1)).toMatchObject({ uid, status: 'deployed' })
  }

  /** Whatever has happened, a good commit goes through at the first attempt. */
  async expectToGoOn() {
    for (const { names, ...project } of PROJECTS) {
      const desired = Object.fromEntries(names.map((name) => [name, 'v last']))
      expect(
        await this.deploy({ ...project, names, desired, command: names === SHOP.names ? 'up' : 'apply' }),
      ).toBe('succeeded')
    }
  }
}

test('in any history, a rollback undoes just its deploy, the ledger says no more than the cluster has, and the next run goes on', async () => {
  const tally = { undone: 0, retried: 0 }
  await fc.assert(
    fc.asyncProperty(fc.array(action, { minLength: 4, maxLength: 14 }), async (actions) => {
      const player = new Player()
      for (const it of actions) await player.play(it)
      await player.expectToGoOn()
      tally.undone += player.tally.undone
      tally.retried += player.tally.retried
    }),
    { numRuns: Number(process.env.SHIPSTEP_TEST_HISTORIES ?? 150) },
  )
  // The histories must really come to rollbacks, also of deploys that took several runs.
  expect(tally.undone).toBeGreaterThan(100)
  expect(tally.retried).toBeGreaterThan(10)
})

describe('on a cluster with a, b and c at v0', () => {
  async function start() {
    const paper = new PaperCluster()
    const apply = (changes, more = {}) =>
      paper.deploy({ command: 'apply', ...SHOP, desired: { a: 'v0', b: 'v0', c: 'v0', ...changes }, ...more })
    await apply({})
    return { paper, apply, contents: () => SHOP.names.map((name) => paper.contentOf(name)).join(' ') }
  }
  const IN_VERIFICATION = { how: 'cancelled', ticks: 1 }

  test('a retry is part of its deploy, and another commit is not', async () => {
    const { paper, apply, contents } = await start()
    await apply({ a: 'v1', b: 'v1' }, { trouble: { how: 'cancelled', ticks: 1 } })
    await apply({ a: 'v1', b: 'v1' })
    await paper.rollBack({})
    expect(contents()).toBe('v0 v0 v0')

    await apply({ a: 'v1', b: 'fails' })
    await apply({ a: 'v1', b: 'v2' })
    await paper.rollBack({})
    expect(contents()).toBe('v1 v0 v0')
    expect(await paper.rollBack({})).toMatchObject({ outcome: 'up-to-date' })
  })

  test.each([
    ['found unhealthy', 'crashes1', undefined, 'v0'],
    ['cancelled while it crashed', 'crashes1', IN_VERIFICATION, 'v0'],
    ['cancelled while it was well', 'v1', IN_VERIFICATION, 'v1'],
  ])(
    'after a deploy that was %s, the next one leads back to the last good revision',
    async (_, a, trouble, expected) => {
      const { paper, apply } = await start()
      await apply({ a }, { trouble })
      await apply({ a: 'crashes2' })
      await paper.rollBack({})
      expect(paper.contentOf('a')).toBe(expected)
    },
  )

  test('a red pipeline stays red, also after another deploy, to which it is old damage', async () => {
    const { apply } = await start()
    const outcomes = []
    for (const more of [{}, {}, { b: 'v1' }, {}])
      outcomes.push((await apply({ a: 'crashes', ...more })).outcome)
    expect(outcomes).toEqual(['failed', 'failed', 'succeeded', 'failed'])
  })

  test('a rollback warns if it leads to a revision that was unhealthy', async () => {
    const { paper, apply } = await start()
    await apply({ a: 'crashes' }, { verifies: false })
    await apply({ a: 'v2' })
    expect((await paper.rollBack({})).findings).toMatchObject([{ rule: 'unhealthy', severity: 'warning' }])
  })

  test('an older deploy can be undone while its releases are as it left them', async () => {
    const { paper, apply, contents } = await start()
    const first = await apply({ a: 'v1' })
    const second = await apply({ a: 'v2' })
    await apply({ a: 'v2', b: 'v3' }, { command: 'sync' })
    expect(await paper.rollBack({ runId: first.id })).toMatchObject({ outcome: 'blocked' })
    await paper.rollBack({ runId: second.id })
    await paper.rollBack({ runId: first.id })
    expect(contents()).toBe('v0 v3 v0')
  })

  test('no rollback takes a release back beneath the version on record', async () => {
    const { paper, apply } = await start()
    const older = await apply({ b: 'v1' })
    for (const verifies of [true, false])
      await apply({ a: 'crashes1', b: 'v1' }, { command: 'up', to: '2.0.0', verifies })
    await apply({ a: 'crashes2', b: 'v1' })
    await paper.rollBack({})
    expect(paper.contentOf('a')).toBe('crashes1')
    await expect(paper.rollBack({ runId: older.id })).rejects.toThrow(
      'the upgrade to 2.0.0 has come after it',
    )
  })

  test('a busy environment does not take the way back of a quiet one', async () => {
    const { paper, apply, contents } = await start()
    await apply({ a: 'v1' })
    for (let count = 0; count < 30; count++)
      await paper.deploy({ command: 'apply', ...STAGING, desired: { d: `v${count}` } })
    expect((await paper.ledger()).deploys).toHaveLength(20)
    await expect(paper.rollBack({})).rejects.toThrow('several helmfiles or environments')
    await paper.rollBack({ environment: 'prod' })
    expect(contents()).toBe('v0 v0 v0')
  })

  test("somebody else's pending revision still blocks, even where a killed run was to go next", async () => {
    const { paper, apply } = await start()
    await apply({ a: 'v1', b: 'v1' }, { trouble: { how: 'killed', ticks: 4 } })
    paper.add('b', 'v by hand')
    await expect(apply({ a: 'v1', b: 'v1' })).rejects.toThrow('b is stuck')
  })
})
