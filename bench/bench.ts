import { table } from '../src/cli/output/text.ts'
import type { TestCluster } from '../src/commands/sandbox/cluster.ts'
import { benchApply, benchApplyTenfold, benchWaits } from './apply.ts'
import { benchCheck } from './check.ts'
import { benchFix, benchMemory } from './fix.ts'
import { type Cost, type Figure, measure, onNewCluster, race, ratio, shipstep } from './measure.ts'
import { benchCrdRule, benchRehearsal, benchTenfold, benchUpgrade } from './platform.ts'
import { benchScale, benchScan } from './scan.ts'
import { benchThousand } from './thousand.ts'
import { benchWide } from './wide.ts'

async function benchStart(cluster: TestCluster): Promise<Figure[]> {
  // Twenty in a row, so that the cost of measuring does not flatter the ratio.
  const twenty = (command: string[]): Promise<Cost> =>
    measure(cluster, ['sh', '-ec', 'for _ in $(seq 20); do "$@"; done', 'sh', ...command])
  const { node, help, version } = await race(7, {
    node: () => twenty([process.execPath, '-e', '0']),
    help: () => twenty(shipstep('--help')),
    version: () => twenty(shipstep('--version')),
  })
  return [
    ratio('--help / node -e 0', 2.5, 'wall', help, node),
    ratio('--version / node -e 0', 2.5, 'wall', version, node),
  ]
}

const PARTS = {
  apply: benchApply,
  'apply-tenfold': benchApplyTenfold,
  waits: benchWaits,
  upgrade: benchUpgrade,
  rehearsal: benchRehearsal,
  tenfold: benchTenfold,
  thousand: benchThousand,
  wide: benchWide,
  'crd-rule': () => onNewCluster(benchCrdRule),
  scan: () => onNewCluster(benchScan),
  fix: () => onNewCluster(benchFix),
  scale: () => onNewCluster(benchScale),
  memory: () => onNewCluster(benchMemory),
  start: () => onNewCluster(benchStart),
  check: () => onNewCluster(benchCheck),
}

const chosen = process.argv.slice(2)
const unknown = chosen.filter((name) => !(name in PARTS))
if (unknown.length > 0) throw new Error(`No part is called ${unknown}. Choose from ${Object.keys(PARTS)}.`)

const figures: Figure[] = []
for (const [name, run] of Object.entries(PARTS).filter(
  ([name]) => chosen.length === 0 || chosen.includes(name),
)) {
  console.error(name)
  figures.push(...(await run()))
}

const rows = figures.map(({ measure, value, target, detail }) => [
  measure,
  String(Number(value.toPrecision(3))),
  String(target ?? ''),
  target === undefined ? '' : value <= target ? 'met' : 'MISSED',
  detail,
])
console.log(table(['MEASURE', '>RESULT', '>AT MOST', '', 'MEDIANS'], rows, (_, text) => text).join('\n'))
