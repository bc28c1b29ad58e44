import { resolve } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { listAll } from '../../../../src/clients/kube/pages.ts'
import { controllerName, startController, version } from '../../../support/argocd/controller.ts'
import {
  changesBetween,
  changesIn,
  declare,
  deploying,
  settled,
} from '../../../support/argocd/differential.ts'
import { eventually, useCluster } from '../../../support/scene.ts'

// Three charts of linode/apl-core, from its v5.0.0 to its v6.2.1. It takes a clone of that, and the real Argo CD.
const folder = process.env.SHIPSTEP_TEST_APL_CORE
const CHARTS = {
  'cert-manager':
    'crds: {enabled: true}\nstartupapicheck: {enabled: false}\nwebhook: {validatingWebhookConfiguration: {namespaceSelector: {matchLabels: {none: none}}}}',
  'cloudnative-pg': 'replicaCount: 2',
  harbor: 'externalURL: https://harbor.example.com',
}

/** In the way of apl-core's operator. */
function declared(scene, chart: string, targetRevision: string) {
  const helm = { releaseName: chart, values: CHARTS[chart] }
  const ignoreDifferences = ['Validating', 'Mutating'].map((sort) => ({
    group: 'admissionregistration.k8s.io',
    kind: `${sort}WebhookConfiguration`,
    jqPathExpressions: ['.webhooks[]?.clientConfig.caBundle'],
  }))
  const manifest = deploying(
    scene,
    {
      source: { repoURL: `file://${resolve(folder)}`, path: `charts/${chart}`, targetRevision, helm },
      ignoreDifferences,
    },
    {
      name: `${scene.namespace}-${chart}`,
      automated: { prune: true, allowEmpty: false, selfHeal: true },
      syncOptions: ['ServerSideApply=true'],
    },
  )
  manifest.metadata.annotations = {
    'argocd.argoproj.io/compare-options': 'ServerSideDiff=true,IncludeMutationWebhook=true',
  }
  return manifest
}

/** Of every kind, the objects that the Application lists or has marked. */
async function objectsOf(scene, name: string) {
  const kube = await scene.admin()
  const { status } = await scene.get(`application/${name}`, 'argocd')
  const objects = new Map()
  for (const resource of (await kube.discover()).patchable())
    for (const it of await listAll(kube, resource, {})) {
      const { kind, apiVersion } = resource
      const isListed = status.resources.some(
        (listed) => listed.kind === kind && listed.name === it.metadata.name,
      )
      const isMarked = it.metadata.annotations?.['argocd.argoproj.io/tracking-id']?.startsWith(`${name}:`)
      if (isListed || isMarked) objects.set(`${kind} ${it.metadata.name}`, { ...it, kind, apiVersion })
    }
  return objects
}

describe.runIf(folder && version)(
  `the plan of a chart of apl-core is what ${controllerName} then does`,
  () => {
    const newScene = useCluster()
    let stop
    beforeAll(async () => {
      stop = await startController(await newScene('argocd'))
    })
    afterAll(() => stop?.())

    test.for(Object.keys(CHARTS))('%s', async (chart) => {
      const scene = await newScene()
      const [old, next] = ['v5.0.0', 'v6.2.1'].map((tag) => declared(scene, chart, tag))
      const { name } = next.metadata
      await declare(scene, old)
      await settled(scene, name)
      const before = await objectsOf(scene, name)
      scene.write('application.yaml', next)
      const plan = await scene.json(
        `plan --application application.yaml --diff --repo ${next.spec.source.repoURL}=${folder}`,
      )
      expect(plan.findings.filter(({ rule }) => rule === 'not-followed')).toEqual([])
      await declare(scene, next)
      await settled(scene, name)

      // Of a value that differs at each render, a plan can know only that it changes.
      const withoutVolatile = (changes) => {
        for (const { kind, name, fields } of plan.changes.filter(({ action }) => action === 'update'))
          for (const { path } of fields.filter(({ volatile }) => volatile))
            if (path in (changes[`${kind} ${name}`] ?? {})) changes[`${kind} ${name}`][path] = 'volatile'
        return changes
      }
      const predictedObject = withoutVolatile(changesIn(plan))
      expect(Object.keys(predictedObject).length).toBeGreaterThan(5)
      await eventually(async () =>
        withoutVolatile(changesBetween(before, await objectsOf(scene, name))),
      ).toEqual(predictedObject)
    })
  },
)
