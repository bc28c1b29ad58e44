import { expect } from 'vitest'
import { compare } from '../../../src/objects/compare.ts'
import { formatPath } from '../../../src/objects/fields/field-path.ts'
import { eventually } from '../scene.ts'
import { application, FINALIZER } from './setup.ts'

const KINDS = 'configmaps,secrets,pvc,services,deployments,jobs'

/** An Application in Argo CD's namespace that deploys to the scene's, and is named after it. */
export const deploying = (
  scene,
  spec,
  { name = scene.namespace, syncOptions = undefined, automated = { prune: true }, retry = undefined } = {},
) =>
  application(
    name,
    {
      destination: { server: 'https://kubernetes.default.svc', namespace: scene.namespace },
      syncPolicy: { automated, syncOptions, retry },
      ...spec,
    },
    { namespace: 'argocd', finalizers: [FINALIZER] },
  )

export const declare = (scene, manifest) =>
  scene.cluster.kubectl(['apply', '--server-side', '--force-conflicts', '-f', '-'], JSON.stringify(manifest))

/** Waits until Argo CD has compared the spec that the Application has now, and has done all that it will. */
export function settled(scene, name = scene.namespace, phase = 'Succeeded') {
  const look = async () => {
    const {
      spec,
      status = {},
      operation,
    } = (await scene.get(`application/${name}`, 'argocd')) ?? { spec: {} }
    const revisionsIn = ({ source, sources = [source] } = {}) =>
      JSON.stringify(sources.map((it) => [it?.targetRevision, it?.helm?.values]))
    const isDue = status.resources?.some((it) => it.status === 'OutOfSync' && !it.requiresPruning && !it.hook)
    const isCompared = revisionsIn(spec) === revisionsIn(status.sync?.comparedTo)
    const isOver = isCompared && (phase !== 'Succeeded' || !(isDue || operation))
    return isOver
      ? status.operationState?.phase
      : JSON.stringify([status.sync, status.conditions, status.operationState?.message])
  }
  return eventually(look).toBe(phase)
}

/** What is in the scene's namespace, and these other objects, as `kubectl get` takes them in Argo CD's. */
export async function snapshot(scene, others = []) {
  const objects = [
    ...((await scene.get(KINDS))?.items ?? []),
    ...(await Promise.all(others.map((what) => scene.get(what, 'argocd')))),
  ]
  const isOfInterest = (it) =>
    it &&
    !it.metadata.deletionTimestamp &&
    !it.type?.startsWith('helm.sh/') &&
    it.metadata.name !== 'kube-root-ca.crt'
  return new Map(objects.filter(isOfInterest).map((it) => [`${it.kind} ${it.metadata.name}`, it]))
}

/** What has become of each object that has changed. An update has its fields, with their new values. */
export function changesBetween(before, after) {
  return Object.fromEntries(
    [...new Set([...before.keys(), ...after.keys()])].flatMap((name) => {
      const [old, next] = [before.get(name), after.get(name)]
      if (!old || !next) return [[name, old ? 'delete' : 'create']]
      if (old.metadata.uid !== next.metadata.uid) return [[name, 'recreate']]
      const fields = compare(old, next)
        .map(({ path, after }) => [formatPath(path), old.kind === 'Secret' ? null : (after ?? null)])
        // Argo CD notes its own progress in an Application.
        .filter(([path]) => !path.startsWith('.operation'))
      return fields.length > 0 ? [[name, Object.fromEntries(fields)]] : []
    }),
  )
}

/** The same, as a plan that was made with --diff has it. What waits for a person is left out. */
export function changesIn({ changes }) {
  return Object.fromEntries(
    changes
      .filter(
        ({ application, action, reason = '' }) =>
          application && action !== 'keep' && !reason.includes('only if'),
      )
      .map(({ kind, name, action, fields }) => [
        `${kind} ${name}`,
        action === 'update'
          ? Object.fromEntries(fields.map(({ path, after = null }) => [path, after]))
          : action,
      ]),
  )
}

/** Plans the Application from a file, applies it, and asserts that Argo CD does just what the plan says. Gives the plan. */
export async function expectForeseen(
  scene,
  next,
  { flags = '', exitCode = 0, others = [], also = [], phase = undefined, env = {} } = {},
) {
  const before = await snapshot(scene, others)
  scene.write('application.yaml', next)
  const plan = await scene.json(`plan --application application.yaml --diff ${flags}`.trim(), exitCode, {
    env,
  })
  expect(plan.findings.filter(({ rule }) => rule === 'not-followed')).toEqual([])
  expect(changesBetween(before, await snapshot(scene, others))).toEqual({})
  await declare(scene, next)
  for (const name of [next.metadata.name, ...also]) await settled(scene, name, phase)
  await eventually(async () => changesBetween(before, await snapshot(scene, others))).toEqual(changesIn(plan))
  return plan
}
