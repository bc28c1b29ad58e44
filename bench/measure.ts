import { readFile, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { execa } from 'execa'
import { CLI, startCluster, type TestCluster } from '../src/commands/sandbox/cluster.ts'

const OWN_MEMORY = join(import.meta.dirname, 'own-memory.cjs')

export interface Figure {
  measure: string
  value: number
  /** The most that the value should be, if it has a target. */
  target: number | undefined
  detail: string
}

export interface Cost {
  /** Seconds. */
  wall: number
  cpu: number
  /** The peak of shipstep's own process or, for a baseline, of its largest. */
  mebibytes: number
  /** The peak of the largest of the processes that stand between helmfile and Helm. */
  wrapperMebibytes: number
  stdout: string
}

export const shipstep = (args: string): string[] => [process.execPath, CLI, ...args.split(' ')]

export async function onNewCluster<T>(use: (cluster: TestCluster) => Promise<T>): Promise<T> {
  const cluster = await startCluster()
  return use(cluster).finally(cluster.stop)
}

/** Runs a command under GNU time. Exit code 2 is shipstep's "found something". */
export async function measure({ env, kubeconfig }: TestCluster, command: string[], cwd = '.'): Promise<Cost> {
  const [file, memoryFile] = [join(dirname(kubeconfig), 'cost'), join(dirname(kubeconfig), 'memory')]
  const isShipstep = command[1] === CLI
  await writeFile(memoryFile, '')
  const result = await execa('time', ['-qf', '%U %S %M', '-o', file, ...command], {
    // With it, every Node takes twice as long to start, which would flatter the ratios to `node -e 0`.
    env: {
      ...env,
      NODE_EXTRA_CA_CERTS: undefined,
      BENCH_MEMORY_FILE: memoryFile,
      ...(isShipstep && { NODE_OPTIONS: `--require ${JSON.stringify(OWN_MEMORY)}` }),
    },
    extendEnv: false,
    reject: false,
    cwd,
  })
  if (result.failed && !(result.exitCode === 2 && isShipstep)) throw result
  const [user = 0, system = 0, largest = 0] = (await readFile(file, 'utf8')).split(' ').map(Number)
  const peaks = (await readFile(memoryFile, 'utf8')).split('\n')
  const peakOf = (script: string): number =>
    Math.max(0, ...peaks.filter((it) => it.endsWith(script)).map((it) => Number.parseInt(it, 10)))
  return {
    wall: result.durationMs / 1000,
    cpu: user + system,
    mebibytes: (isShipstep ? peakOf(CLI) : largest) / 1024,
    wrapperMebibytes: peakOf('wrapper/client.js') / 1024,
    stdout: result.stdout,
  }
}

/** Reports a cost as it comes in. */
type Timed = (name: string, cost: Promise<Cost>) => Promise<Cost>

/** Gives the medians of each cost that a round measures. */
export async function repeat<Name extends string>(
  rounds: number,
  round: (timed: Timed) => Promise<Record<Name, Cost>>,
): Promise<Record<Name, Cost>> {
  const results: Record<Name, Cost>[] = []
  const timed: Timed = async (name, pending) => {
    const { wall, cpu, mebibytes } = await pending
    console.error(
      `  ${results.length + 1}/${rounds} ${name}: ${wall.toFixed(2)} s, ${cpu.toFixed(2)} s of CPU, ${mebibytes.toFixed(0)} MiB`,
    )
    return pending
  }
  while (results.length < rounds) results.push(await round(timed))
  const names = Object.keys(results[0] ?? {}) as Name[]
  const entries = names.map((name) => [name, medians(results.map((result) => result[name]))])
  return Object.fromEntries(entries) as Record<Name, Cost>
}

/** Runs the contenders in turn, round after round. */
export function race<Name extends string>(
  rounds: number,
  contenders: Record<Name, () => Promise<Cost>>,
): Promise<Record<Name, Cost>> {
  return repeat(rounds, async (timed) => {
    const costs = {} as Record<Name, Cost>
    for (const name of Object.keys(contenders) as Name[]) costs[name] = await timed(name, contenders[name]())
    return costs
  })
}

export function ratio(
  measure: string,
  target: number | undefined,
  of: Exclude<keyof Cost, 'stdout'>,
  ours: Cost,
  theirs: Cost,
): Figure {
  const show = (cost: Cost): string =>
    of === 'mebibytes' ? `${cost[of].toFixed(0)} MiB` : `${cost[of].toFixed(2)} s`
  return { measure, target, value: ours[of] / theirs[of], detail: `${show(ours)} / ${show(theirs)}` }
}

function medians(costs: Cost[]): Cost {
  const median = (of: Exclude<keyof Cost, 'stdout'>): number =>
    costs.map((cost) => cost[of]).sort((a, b) => a - b)[Math.floor(costs.length / 2)] ?? Number.NaN
  return {
    wall: median('wall'),
    cpu: median('cpu'),
    mebibytes: median('mebibytes'),
    wrapperMebibytes: median('wrapperMebibytes'),
    stdout: costs[0]?.stdout ?? '',
  }
}
