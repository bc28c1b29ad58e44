import fc from 'fast-check'
import { expect, test } from 'vitest'
import { content, manifestOf, valuesOf, withoutEmpties } from '../support/random-deployments.ts'
import { fixAll, lastApplied, useSharedCluster } from '../support/scene.ts'

const newScene = useSharedCluster('histories')
const OBJECTS = 40

const CLIENT_SIDE_WRITERS = ['kubectl-client-side-apply', 'script']
const writes = fc.record({ writer: fc.constantFrom(...CLIENT_SIDE_WRITERS, 'operator'), content })
const history = fc.record({ first: content, later: fc.array(writes, { maxLength: 3 }), next: content })

test('after random writers, a repair changes no value, can be undone, and lets the next apply delete nothing', async () => {
  const scene = await newScene()
  const histories = fc.sample(history, OBJECTS).map((it, index) => ({ name: `d${index}`, ...it }))
  const applyAs = (manager, manifest) => scene.applyRaw(manifest, manager, { force: true })
  await scene.apply(histories.map(({ name, first }) => manifestOf(name, first)))
  for (const round of [0, 1, 2]) {
    const dueBy = (writer) =>
      histories
        .filter(({ later }) => later[round]?.writer === writer)
        .map(({ name, later }) => manifestOf(name, later[round].content))
    for (const writer of CLIENT_SIDE_WRITERS.filter((it) => dueBy(it).length > 0))
      await scene.apply(dueBy(writer), `--field-manager=${writer}`)
    // Dropping what it shares with others can leave a container without an image. That write just did not happen.
    for (const manifest of dueBy('operator'))
      await applyAs('operator', manifest).catch((error) => expect(error.status).toBe(422))
  }
  const read = async () => (await scene.get('deployments')).items
  const essence = ({ metadata: { resourceVersion, generation, ...metadata }, spec }) => ({ metadata, spec })
  const before = await read()
  const next = histories.map(({ name, next }) => manifestOf(name, next))
  const file = scene.write('next.json', JSON.stringify({ apiVersion: 'v1', kind: 'List', items: next }))
  const fix = fixAll(scene, `--kind deploy --manager helm --manifests ${file}`)

  const { runId } = await scene.json(fix)
  const repaired = await read()
  expect(repaired.filter(lastApplied)).toEqual([])
  expect(repaired.map(valuesOf)).toEqual(before.map(valuesOf))
  await scene.run(`restore ${runId}`)
  expect((await read()).map(essence)).toEqual(before.map(essence))

  await scene.run(fix)
  for (const live of before) {
    const { name } = live.metadata
    const manifest = next.find(({ metadata }) => metadata.name === name)
    const applied = await applyAs('helm', manifest)
    expect
      .soft(valuesOf(applied), name)
      .toMatchObject(withoutEmpties({ ...valuesOf(live), ...valuesOf(manifest) }))
  }
})

test.for(['helm3', 'helm'])(
  'after a random hot-fix of a %s release, the preview is right, and the sync prunes only what the chart drops',
  async (helm) => {
    const scene = await newScene()
    const histories = fc.sample(fc.tuple(content, content, content), OBJECTS)
    const [previous, hotfixes, next] = [0, 1, 2].map((step) =>
      histories.map((contents, index) => manifestOf(`d${index}`, contents[step])),
    )
    for (const { spec } of next) spec.minReadySeconds = 1
    scene.project(previous)
    await scene.helm(helm, 'install app ./app')
    await scene.apply(hotfixes)
    scene.chart('app', next)

    const up = 'up --from 0.1.0 --accept reverts-hand-edit'
    const { blockers } = JSON.parse((await scene.cli(`${up} --dry-run -o json`)).stdout)
    // Helm goes on past an object that the server rejects, so what it has left out is the truth.
    await scene.run(`${up} --skip-preview --sync-arg=--qps=200`, blockers.length > 0 ? 1 : 0)
    const { items } = await scene.get('deployments')
    const rejected = items.filter(({ spec }) => !spec.minReadySeconds)
    expect(blockers.map(({ object }) => object.name).sort()).toEqual(
      rejected.map(({ metadata }) => metadata.name),
    )

    for (const live of items.filter((item) => !rejected.includes(item))) {
      const index = Number(live.metadata.name.slice(1))
      const [had, hotfix, has] = [previous, hotfixes, next].map((manifests) => valuesOf(manifests[index]))
      const dropped = Object.keys(had).filter((path) => !(path in has))
      const droppedItems = dropped.flatMap((path) => /^(.*\/)(name|containerPort)$/.exec(path)?.[1] ?? [])
      const kept = Object.entries(hotfix).filter(
        ([path]) => !(path in had) && !droppedItems.some((item) => path.startsWith(item)),
      )
      const values = valuesOf(live)
      expect
        .soft(values, live.metadata.name)
        .toMatchObject(withoutEmpties({ ...Object.fromEntries(kept), ...has }))
      expect
        .soft(
          dropped.filter((path) => [had[path], hotfix[path]].includes(values[path] ?? null)),
          live.metadata.name,
        )
        .toEqual([])
    }
  },
)
