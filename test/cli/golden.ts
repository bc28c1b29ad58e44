import { readFileSync } from 'node:fs'
import { expect } from 'vitest'

const FREE_TEXT =
  /^(message|fix|hint|note|runId|id|uid|server|operator|startedAt|finishedAt|helmVersion|commands|warnings|\w+Bytes)$/

/** A JSON golden file holds what scripts may rely on. Fields may be added to the output, so it is never regenerated. */
export async function expectGoldenJson(scene, name: string, command: string) {
  const { exitCode, stdout } = await scene.cli(`${command} -o json`)
  const output = JSON.parse(stdout, (key, value) => (FREE_TEXT.test(key) && value ? typeof value : value))
  const file = new URL(`golden/${name}.golden`, import.meta.url)
  expect({ command, exitCode, output }).toMatchObject(JSON.parse(readFileSync(file, 'utf8')))
}

/** What the user reads: the result, and the error if there is one. Progress depends on timing, and is left out. */
export async function textOutput(scene, command: string) {
  const { exitCode, stdout, stderr } = await scene.cli(command)
  const error = stderr.match(/^(Blocker|Error)\b.*/ms)?.[0]
  return `${[`$ shipstep ${command}`, stdout, error, `[exit code ${exitCode}]`].filter(Boolean).join('\n')}\n`
    .replaceAll(scene.folder, 'PROJECT')
    .replaceAll(/--helm-binary=\S+/g, '--helm-binary=HELM')
    .replaceAll(/\d{8}-\d{6}-[\da-f]{6}/g, 'RUN')
    .replaceAll(/ +(TIME|[\d.]+s|\d+m\d*s?|-) {2}(?=STATUS|[a-z])/g, '  TIME  ')
}
