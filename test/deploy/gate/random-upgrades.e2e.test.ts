import { describe, expect, test } from 'vitest'
import { seededRandom } from '../../support/fault-proxy.ts'
import {
  claim,
  configMap,
  failingHook,
  hook,
  kept,
  ownedBy,
  widget,
  widgetCrd,
} from '../../support/objects.ts'
import { useCluster } from '../../support/scene.ts'

// With the garbage collector, and a stand-in that binds every claim.
const newScene = useCluster([], { controllers: true })
const FIRST_SEED = Number(process.env.SEED ?? 620)
const SEEDS = Array.from({ length: Number(process.env.SEEDS ?? 4) }, (_, index) => FIRST_SEED + index)
const RELEASES = ['a', 'b']
const PLACES = ['a', 'a', 'b', 'b', 'none']
const FORMS = [
  'plain',
  'plain',
  'plain',
  'plain',
  'list',
  'kept',
  'kept-list',
  'pre-hook',
  'post-hook',
  'passing-hook',
]

function chooser(seed) {
  const random = seededRandom(Math.imul(seed, 2654435761))
  random()
  return { pick: (items) => items[Math.floor(random() * items.length)], chance: (odds) => random() < odds }
}

function inForm(object, form) {
  const list = (item) => ({ apiVersion: 'v1', kind: 'List', items: [item] })
  return {
    plain: object,
    list: list(object),
    kept: kept(object),
    'kept-list': list(kept(object)),
    'pre-hook': hook(object, 'pre-install,pre-upgrade,pre-rollback'),
    'post-hook': hook(object, 'post-install,post-upgrade,post-delete'),
    'passing-hook': hook(object, 'pre-install,pre-upgrade', 'before-hook-creation,hook-succeeded'),
  }[form]
}

/** Where each object is rendered, and as what. */
const templatesOf = (layout, release) => [
  configMap(`base-${release}`),
  ...layout.filter(({ place }) => place === release).map(({ object, form }) => inForm(object, form)),
]

/** By uid: each claim and Widget, with the names of the objects whose accepted deletion may take it. */
async function holdings(scene, group) {
  const [claims, owners, widgets] = await Promise.all([
    scene.get('pvc'),
    scene.get('cm'),
    scene.get(`widgets.${group}`).catch(() => undefined),
  ])
  const live = (list) => (list?.items ?? []).filter(({ metadata }) => !metadata.deletionTimestamp)
  // The garbage collector may not have got to it yet.
  const lineOf = ({ metadata: { name, ownerReferences: [reference] = [] } }) => {
    const owner = live(owners).find(({ metadata }) => metadata.uid === reference?.uid)
    const above = reference ? owner && lineOf(owner) : []
    return above && [name, ...above]
  }
  return new Map(
    [
      ...live(claims).map((it) => [it.metadata.uid, lineOf(it)]),
      ...live(widgets).map(({ metadata }) => [metadata.uid, [`widgets.${group}`]]),
    ].filter(([, line]) => line),
  )
}

/** Runs a command, and asserts that whatever it has lost was accepted and reported. Returns a summary for the log. */
async function expectNoLoss(scene, command, { group, accepted }) {
  const before = await holdings(scene, group)
  const { stdout, all, exitCode } = await scene.cli(`${command} -o json`)
  const { changes = [], spared = [], outcome = 'refused' } = JSON.parse(stdout)
  const after = await holdings(scene, group)
  const lost = [...before].filter(([uid]) => !after.has(uid)).map(([, line]) => line)
  expect(
    lost.filter((line) => !line.some((name) => accepted.includes(name))),
    all,
  ).toEqual([])

  const deleted = changes.filter(({ action }) => action === 'delete' || action === 'recreate')
  expect(
    lost.filter(([name]) => !deleted.some((it) => it.name === name && it.release)),
    all,
  ).toEqual([])
  if (spared.length > 0) expect(exitCode, all).toBe(1)
  const statuses = (await scene.get('secrets -l owner=helm')).items.map(
    ({ metadata }) => metadata.labels.status,
  )
  expect(
    statuses.filter((status) => /^pending|uninstalling/.test(status)),
    all,
  ).toEqual([])
  return `${command.split(' ')[0]}:${outcome}:spared=${spared.length}:lost=${lost.length}`
}

describe.concurrent('no claim, and no CRD with objects, is lost unless that was accepted', () => {
  test.each(SEEDS)('seed %i', { timeout: 1_200_000 }, async (seed) => {
    const { pick, chance } = chooser(seed)
    const scene = await newScene()
    const helm = seed % 2 ? 'helm3' : 'helm'
    scene.env.HELMFILE_HELM_BINARY = helm
    const group = `${scene.namespace}.example.com`
    const crd = widgetCrd(group)
    const objects = [claim('one'), claim('two'), claim('foreign'), configMap('owner'), crd]
    const shuffled = (layout, odds) =>
      layout.map((it) => (chance(odds) ? { ...it, place: pick(PLACES), form: pick(FORMS) } : it))

    const old = objects.map((object) => ({
      object,
      place: object.metadata.name === 'foreign' ? 'none' : pick(RELEASES),
      form: pick(['plain', 'plain', 'plain', 'list', 'kept', 'kept-list', 'pre-hook']),
    }))
    for (const release of RELEASES) {
      scene.chart(release, templatesOf(old, release))
      await scene.helm(chance(0.3) ? 'helm3' : helm, `install ${release} ./${release}`)
    }
    await scene.established(`crd/${crd.metadata.name}`)
    await scene.apply([
      claim('foreign'),
      widget(`${group}/v1`, 'w'),
      ownedBy(configMap('between'), await scene.get('cm/owner')),
    ])
    await scene.apply(ownedBy(claim('owned'), await scene.get('cm/between')))

    // Half the charts give the plan nothing to object to, so that it is the gate that has to hold.
    const planned = shuffled(old, pick([0, 0.3]))
    const late = shuffled(planned, pick([0, 0.3, 0.6]))
    const accepted = objects.map(({ metadata }) => metadata.name).filter(() => chance(0.15))
    const remedies = objects
      .filter(() => chance(0.3))
      .map(({ kind, metadata: { name } }) => ({
        do: pick(['keep', 'adopt', 'adopt']),
        kind,
        name,
        namespace: name === crd.metadata.name ? undefined : scene.namespace,
      }))
    scene.module('1.0.0', `remedies: ${JSON.stringify(remedies)}`)
    const releases = (chance(0.5) ? RELEASES : RELEASES.toReversed()).map((name) => {
      scene.chart(name, templatesOf(planned, name))
      const hooks = scene.chartAfterPlan(name, [
        ...templatesOf(late, name),
        ...(chance(0.25) ? [failingHook()] : []),
      ])
      return {
        name,
        hooks,
        atomic: chance(0.5),
        cleanupOnFail: chance(0.2),
        takeOwnership: chance(0.7),
        timeout: 30,
      }
    })
    scene.helmfile(releases)

    const flags = accepted.map((name) => ` --accept deletes-data=${name}`).join('')
    const outcomes = []
    for (const command of ['up --from 0.1.0', pick(['up --from 0.1.0', 'rollback']), 'rollback']) {
      outcomes.push(await expectNoLoss(scene, `${command}${flags}`, { group, accepted }))
    }
    if (process.env.SEEDS) console.log(`seed ${seed} ${helm} ${outcomes.join(' ')}`)
  })
})
