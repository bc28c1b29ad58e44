import { readFileSync } from 'node:fs'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { execa } from 'execa'
import { expect, onTestFinished, test } from 'vitest'
import { signalChild } from '../../src/util/signal-process.ts'
import { eventually, ROOT } from '../support/scene.ts'

/** Each command of a page's `console` blocks, with the lines of output that the page shows for it. */
function commandsIn(markdown: string) {
  return [...markdown.matchAll(/^```console\n(.*?)^```/gms)]
    .flatMap(([, block]) => block.split(/^\$ /m).slice(1))
    .map((text) => text.trimEnd().split('\n'))
    .map(([command, ...lines]) => ({ command, lines: lines.filter((line) => line !== '...') }))
}

test("the tutorial's commands work on the demo's cluster, and print what it shows", async () => {
  const home = await mkdtemp(join(tmpdir(), 'shipstep-tutorial-'))
  const demo = execa('node_modules/.bin/jiti', [`${ROOT}/demo/demo.ts`, '--empty'], {
    cwd: ROOT,
    reject: false,
    all: true,
  })
  onTestFinished(async () => {
    signalChild(demo, 'SIGINT')
    await demo
    await rm(home, { recursive: true })
  })
  let said = ''
  demo.all.on('data', (chunk) => {
    said += chunk
  })
  await eventually(() => said).toMatch(/^export .*\n/m)
  const [pasted] = /^export .*/m.exec(said)

  const commands = commandsIn(readFileSync(`${ROOT}/docs/tutorial.md`, 'utf8'))
  const script = ['exec 2>&1', pasted, ...commands.map(({ command }) => `${command}\necho "<exit $?>"`)]
  const { stdout } = await execa('sh', ['-c', script.join('\n')], {
    cwd: ROOT,
    env: { PATH: process.env.PATH, HOME: home, TMPDIR: home },
    extendEnv: false,
  })
  const results = [...stdout.matchAll(/(.*?)<exit (\d+)>/gs)]
  expect(results).toHaveLength(commands.length)
  for (const [index, { command, lines }] of commands.entries()) {
    const [, output, exitCode] = results[index]
    expect(exitCode, `${command}\n${output}`).toBe(/# exits (\d)/.exec(command)?.[1] ?? '0')
    expect(output.split('\n'), command).toEqual(expect.arrayContaining(lines))
  }
})
