import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { execa } from 'execa'
import { stringify } from 'yaml'
import { CLI, type TestCluster } from '../src/testing/cluster.ts'

const ROUNDS = 5

/** Times `check` against a server dry run of the same file, and against itself on ten times the input. */
export async function benchCheck(
  cluster: TestCluster,
): Promise<{ measure: string; ratio: number; target: number; detail: string }[]> {
  const given = process.env.SHIPSTEP_BENCH_MANIFEST
  const text = given ? await readFile(given, 'utf8') : generatedInstall()
  const folder = await mkdtemp(join(tmpdir(), 'shipstep-bench-'))
  try {
    const [once, tenfold] = [join(folder, 'once.yaml'), join(folder, 'tenfold.yaml')]
    await writeFile(once, text)
    await writeFile(tenfold, Array(10).fill(text).join('\n---\n'))

    const times = { kubectl: [] as number[], once: [] as number[], tenfold: [] as number[] }
    // The first round only fills caches, such as kubectl's of the server's schemas.
    for (let round = 0; round <= ROUNDS; round++) {
      times.kubectl.push(await timeKubectl(cluster, once))
      times.once.push(await timeCheck(once))
      times.tenfold.push(await timeCheck(tenfold))
    }
    const kubectl = median(times.kubectl.slice(1))
    const small = median(times.once.slice(1))
    const large = median(times.tenfold.slice(1))
    const input = `${(Buffer.byteLength(text) / 1e6).toFixed(1)} MB${given ? '' : ', generated'}`
    return [
      {
        measure: 'check / kubectl apply --dry-run=server',
        ratio: small / kubectl,
        target: 1.5,
        detail: `${seconds(small)} against ${seconds(kubectl)} (${input})`,
      },
      {
        measure: 'check of ten times the input / check',
        ratio: large / small,
        target: 10,
        detail: `${seconds(large)} against ${seconds(small)}`,
      },
    ]
  } finally {
    await rm(folder, { recursive: true, force: true })
  }
}

async function timeKubectl({ env }: TestCluster, file: string): Promise<number> {
  const args = ['apply', '--dry-run=server', '-f', file]
  const result = await execa('kubectl', args, { env, extendEnv: false, reject: false })
  // An oversized CRD is the expected answer. Any other failure may have cut the work short.
  if (result.failed && !result.stderr.includes('Too long')) throw result
  return result.durationMs
}

async function timeCheck(file: string): Promise<number> {
  const result = await execa(process.execPath, [CLI, 'check', file], { reject: false })
  if (result.failed && result.exitCode !== 2) throw result
  return result.durationMs
}

function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN
}

function seconds(milliseconds: number): string {
  return `${(milliseconds / 1000).toFixed(2)} s`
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
