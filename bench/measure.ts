import { readFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { execa } from 'execa'
import { CLI, type TestCluster } from '../src/sandbox/cluster.ts'

export interface Figure {
  measure: string
  value: number
  target: number
  detail: string
}

export interface Cost {
  /** Seconds. */
  wall: number
  cpu: number
  /** The peak of the largest process. */
  mebibytes: number
  stdout: string
}

export const shipstep = (args: string): string[] => [process.execPath, CLI, ...args.split(' ')]

/** Runs a command under GNU time. Exit code 2 is shipstep's "found something". */
export async function measure({ env, kubeconfig }: TestCluster, command: string[]): Promise<Cost> {
  const file = join(dirname(kubeconfig), 'cost')
  const result = await execa('time', ['-qf', '%U %S %M', '-o', file, ...command], {
    // With it, every Node takes twice as long to start, which would flatter the ratios to `node -e 0`.
    env: { ...env, NODE_EXTRA_CA_CERTS: undefined },
    extendEnv: false,
    reject: false,
  })
  if (result.failed && !(result.exitCode === 2 && command.includes(CLI))) throw result
  const [user = 0, system = 0, kibibytes = 0] = (await readFile(file, 'utf8')).split(' ').map(Number)
  return {
    wall: result.durationMs / 1000,
    cpu: user + system,
    mebibytes: kibibytes / 1024,
    stdout: result.stdout,
  }
}

/** Runs the contenders in turn, round after round, and gives the medians of each. */
export async function race<Name extends string>(
  rounds: number,
  contenders: Record<Name, () => Promise<Cost>>,
): Promise<Record<Name, Cost>> {
  const names = Object.keys(contenders) as Name[]
  const costs = names.map((): Cost[] => [])
  for (let round = 1; round <= rounds; round++) {
    for (const [index, name] of names.entries()) {
      const cost = await contenders[name]()
      costs[index]?.push(cost)
      console.error(
        `  ${round}/${rounds} ${name}: ${cost.wall.toFixed(2)} s, ${cost.cpu.toFixed(2)} s of CPU, ${cost.mebibytes.toFixed(0)} MiB`,
      )
    }
  }
  return Object.fromEntries(names.map((name, index) => [name, medians(costs[index] ?? [])])) as Record<
    Name,
    Cost
  >
}

export function ratio(
  measure: string,
  target: number,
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
    stdout: costs[0]?.stdout ?? '',
  }
}
