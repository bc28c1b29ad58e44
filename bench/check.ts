import { readFile, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { stringify } from 'yaml'
import type { TestCluster } from '../src/commands/sandbox/cluster.ts'
import { type Figure, measure, race, ratio, shipstep } from './measure.ts'

/** Times `check` against a server dry run of the same file, and against itself on ten times the input. */
export async function benchCheck(cluster: TestCluster): Promise<Figure[]> {
  const given = process.env.SHIPSTEP_BENCH_MANIFEST
  const text = given ? await readFile(given, 'utf8') : generatedInstall()
  const [once, tenfold] = ['once.yaml', 'tenfold.yaml'].map((name) =>
    join(dirname(cluster.kubeconfig), name),
  ) as [string, string]
  await writeFile(once, text)
  await writeFile(tenfold, Array(10).fill(text).join('\n---\n'))
  // An oversized CRD is the expected answer. Any other failure may have cut the work short.
  const dryRun =
    'output=$(kubectl apply --dry-run=server -f "$0" 2>&1) || echo "$output" | grep -c "Too long"'
  const costs = await race(5, {
    kubectl: () => measure(cluster, ['sh', '-c', dryRun, once]),
    once: () => measure(cluster, [...shipstep('check'), once]),
    tenfold: () => measure(cluster, [...shipstep('check'), tenfold]),
  })
  return [
    ratio('check / kubectl apply --dry-run=server', 1.5, 'wall', costs.once, costs.kubectl),
    ratio('check of ten times the input / check', 10, 'wall', costs.tenfold, costs.once),
  ]
}

/** Shaped like an operator's install file: three deep CRDs, one of them over the limit, and small objects. */
function generatedInstall(): string {
  const small = Array.from({ length: 56 }, (_, index) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: `bench-${index}` },
    data: Object.fromEntries(Array.from({ length: 40 }, (_, key) => [`setting-${key}`, `value of ${key}`])),
  }))
  return [crd('Large', 21), crd('Medium', 9), crd('Small', 1), ...small]
    .map((manifest) => stringify(manifest, { aliasDuplicateObjects: false }))
    .join('---\n')
}

function crd(kind: string, branches: number): object {
  const objectOf = (count: number, child: object): object => ({
    type: 'object',
    properties: Object.fromEntries(Array.from({ length: count }, (_, index) => [`someField${index}`, child])),
  })
  const leaf = { type: 'array', items: objectOf(4, { type: 'string' }) }
  const branch = [3, 3, 2, 2, 2, 1, 1].reduce((child: object, count) => objectOf(count, child), leaf)
  const plural = `${kind.toLowerCase()}s`
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.bench.example.com` },
    spec: {
      group: 'bench.example.com',
      names: { kind, plural },
      scope: 'Namespaced',
      versions: [
        { name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: objectOf(branches, branch) } },
      ],
    },
  }
}
