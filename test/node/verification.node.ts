import { mkdirSync, writeFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { test } from 'vitest'
import { CASES, PASSWORD } from './cases.ts'
import { useRealNode } from './machine.ts'
import { saveRecording, startRecording } from './recording.ts'

const OUTPUT = '.cache/shipstep/node-output'
const newScene = useRealNode()

test.concurrent.for(CASES)('$name', async (it, { expect, onTestFinished }) => {
  const { name, isGood, before = [], after, release, flags = [], says = [], omits = [] } = it
  const scene = await newScene(name)
  scene.env.SHIPSTEP_VERIFY = undefined
  onTestFinished(() => scene.kubectl(`delete namespace ${name} --wait=false`))
  const recording = process.env.RECORD ? await startRecording(scene) : undefined
  onTestFinished(() => recording?.stop())
  scene.chart('app', before)
  scene.helmfile([{ name: 'app', ...release }])
  await scene.helm('helm', 'install app ./app --wait=legacy --timeout=10m')
  // Helm's wait lets a DaemonSet's only Pod be unready.
  if (before.some(({ kind }) => kind === 'DaemonSet')) await scene.kubectl('rollout status daemonset')
  await it.prepare?.(scene)

  scene.chart('app', after)
  const { exitCode, stdout, all, ...times } = await deploy(scene, it)
  mkdirSync(OUTPUT, { recursive: true })
  writeFileSync(`${OUTPUT}/${name}.log`, all)
  if (recording && times.verifiedAt)
    saveRecording(name, { ...times, steps: recording.steps.filter(({ at }) => at <= times.judgedAt) })

  expect(exitCode, all).toBe(isGood ? 0 : 1)
  expect(all).not.toContain(PASSWORD)
  for (const pattern of says) expect(stdout).toMatch(pattern)
  for (const pattern of omits) expect(all).not.toMatch(pattern)
  // Each command that prints a log has to work.
  for (const [command] of stdout.matchAll(/kubectl .* logs .*/g)) await scene.program('sh', ['-c', command])

  if (it.next) await scene.run(it.next)
  if (isGood || !(it.next || flags.includes('--rollback-on-failure'))) return
  const running = (await scene.get('pods')).items.filter(
    ({ metadata, spec }) => !metadata.deletionTimestamp && spec.restartPolicy === 'Always',
  )
  expect(
    running.map(({ spec, status }) => [spec.containers[0].image, status.containerStatuses[0].ready]),
  ).toEqual(
    before.flatMap(({ spec }) =>
      spec.template ? Array(spec.replicas ?? 1).fill(['localhost/app:1', true]) : [],
    ),
  )
})

async function deploy(scene, { flags = [], disturb }) {
  const running = scene.cli(['apply', ...flags])
  const times = {}
  let disturbing
  createInterface(running.all).on('line', (line) => {
    if (line.includes('RELEASE')) times.deployedAt ??= Date.now()
    if (line.includes('Rolling it back')) times.judgedAt ??= Date.now()
    if (line.includes('Verifying the health') && !times.judgedAt) times.verifiedAt ??= Date.now()
    if (/The verification (passed|failed) after/.test(line)) times.judgedAt ??= Date.now()
    if (disturb && line.includes('nothing is failing'))
      disturbing ??= sleep(10_000).then(() => disturb(scene))
  })
  const { exitCode, stdout, all } = await running
  await disturbing
  return { exitCode, stdout, all, ...times }
}
