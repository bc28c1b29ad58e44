import { mkdir, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { stringify } from 'yaml'
import { range, text } from './workload.ts'

/** For each release: its number of CRDs, how many branches each has, and whether they are in `crds/`. */
const DEFINITIONS: [count: number, branches: number, isInCrds?: boolean][] = [
  [10, 14, true],
  [6, 5],
  [1, 1, true],
  [23, 2],
  [14, 2],
  [0, 0],
  [10, 4],
  [3, 18],
  [12, 1, true],
  [0, 0],
  [0, 0],
]
const RELEASES = DEFINITIONS.length
const HELMFILES = 3
const OBJECTS = 440
const CRDS = DEFINITIONS.reduce((sum, [count]) => sum + count, 0)
/** The one release that has a values file, in which a benchmark makes its change. It has no CRDs. */
export const CHANGED_RELEASE = 'app5'
export const EDITED_VALUES = 'values.yaml'
const VERSIONS = { old: 1, prod: 2 }

const yaml = (value: unknown): string => stringify(value, { aliasDuplicateObjects: false })

/** The releases of a platform of this many times the usual size. The CRDs stay as many, since a cluster has each only once. */
export const platformOf = (times: number): number[] => range(0, RELEASES * times)

/** Writes these releases in 3 helmfiles. The first 11 have about 440 objects, of which 79 are CRDs. */
export async function generatePlatform(folder: string, releases: number[]): Promise<void> {
  const write = (name: string, content: string): Promise<void> => writeInto(folder, name, content)
  const times = Math.ceil(releases.length / RELEASES)
  const components = Math.round((OBJECTS * times - CRDS) / (RELEASES * times) / OBJECTS_IN_A_COMPONENT)
  for (const index of releases) {
    const [count = 0, branches = 0, isInCrds = false] = DEFINITIONS[index] ?? []
    const schemas = range(0, count).map(() => range(0, branches + 1).map(() => schemaOfDepth(3)))
    const settings = range(0, components).map(() => text(4000))
    for (const [environment, version] of Object.entries(VERSIONS)) {
      const chart = `charts/${environment}/app${index}`
      await write(
        `${chart}/Chart.yaml`,
        yaml({ apiVersion: 'v2', name: `app${index}`, version: `${version}.0.0` }),
      )
      await write(`${chart}/values.yaml`, yaml({ settings }))
      await write(`${chart}/templates/components.yaml`, COMPONENTS)
      const folder = isInCrds ? 'crds' : 'templates'
      // The new version of each CRD has one more branch.
      const skipped = version === 1 ? 1 : 0
      for (const [kind, all] of schemas.entries())
        await write(
          `${chart}/${folder}/kind${kind}.yaml`,
          yaml(crd(`app${index}.example.com`, `Kind${kind}`, all.slice(skipped))),
        )
    }
  }
  const chartOf = (app: string): object => ({ chart: `../charts/{{ .Environment.Name }}/${app}` })
  await writeHelmfiles(folder, releases, chartOf, { helmDefaults: { skipDeps: true } })
  await write(EDITED_VALUES, '{}\n')
  await write('old-state.sh', '#!/bin/sh\nexec helmfile -b helm3 -e old sync --concurrency 1\n')
}

export async function writeHelmfiles(
  folder: string,
  releases: number[],
  chartOf: (app: string) => object,
  settings: object,
): Promise<void> {
  const release = (name: string): object => ({
    name,
    namespace: name,
    ...chartOf(name),
    values: name === CHANGED_RELEASE ? [`../${EDITED_VALUES}`] : [],
  })
  for (const file of range(0, HELMFILES)) {
    const own = releases.filter((_, at) => Math.floor((at * HELMFILES) / releases.length) === file)
    const documents = [
      { environments: { old: {}, prod: {} } },
      { ...settings, releases: own.map((index) => release(`app${index}`)) },
    ]
    await writeInto(folder, `helmfile.d/${file}.yaml.gotmpl`, documents.map(yaml).join('---\n'))
  }
}

async function writeInto(folder: string, name: string, content: string): Promise<void> {
  await mkdir(dirname(join(folder, name)), { recursive: true })
  await writeFile(join(folder, name), content, { mode: 0o755 })
}

function schemaOfDepth(depth: number): object {
  if (depth === 0) return { type: 'string', description: text(120) }
  const fields = range(0, 4).map((index) => [`someField${index}`, schemaOfDepth(depth - 1)])
  return { type: 'object', description: text(120), properties: Object.fromEntries(fields) }
}

function crd(group: string, kind: string, branches: object[]): object {
  const plural = `${kind.toLowerCase()}s`
  const properties = Object.fromEntries(
    branches.map((branch, index) => [`part${branches.length - index}`, branch]),
  )
  const openAPIV3Schema = { type: 'object', properties: { spec: { type: 'object', properties } } }
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema } }],
    },
  }
}

const OBJECTS_IN_A_COMPONENT = 4
const COMPONENTS = `
{{- range $index, $settings := .Values.settings }}
{{- $metadata := dict "name" (printf "part%d" $index) "labels" (merge (dict "version" $.Chart.Version) ($.Values.commonLabels | default dict)) | toJson }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ $metadata }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ $metadata }}
data: { settings: {{ quote $settings }} }
---
apiVersion: v1
kind: Service
metadata: {{ $metadata }}
spec: { clusterIP: None, selector: { app: part{{ $index }} }, ports: [{ name: http, port: 80 }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ $metadata }}
spec:
  selector: { matchLabels: { app: part{{ $index }} } }
  template:
    metadata: { labels: { app: part{{ $index }} } }
    spec:
      serviceAccountName: part{{ $index }}
      containers:
        - name: app
          image: app:{{ $.Chart.Version }}
          envFrom: [{ configMapRef: { name: part{{ $index }} } }]
          readinessProbe: { httpGet: { path: /ready, port: 80 } }
          resources: { requests: { cpu: 100m, memory: 64Mi } }
{{- end }}
`
