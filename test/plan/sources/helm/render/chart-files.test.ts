import { execFileSync } from 'node:child_process'
import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import {
  nondeterminismOf,
  readChartFiles,
  withFailingClock,
} from '../../../../../src/plan/sources/helm/render/chart-files.ts'
import { withPrivateFolder } from '../../../../../src/util/temporary.ts'

test.each([
  ['{{ now | date "2006" }}', 'time'],
  ['{{- if .Values.a }}{{ default (now) .Values.b }}{{ end }}', 'time'],
  ['{{ printf "}}%s"\n  (ago .Values.t) }}', 'time'],
  ['stamp: "{{ now }}"', 'time'],
  ['{{ tpl "{{ now }}" . }}', 'time'],
  ['{{/* 5" */}} {{ now | date "2006" }}', 'time'],
  [String.raw`a: "{{ printf \"%s\" (now | date \"15\") }}"`, 'time'],
  ['{{ randInt 0 2 }}', 'time'],
  ['{{ .Release.Revision }}', 'revision'],
  ['{{ with $.Release }}', 'revision'],
  ['{{ toYaml $ | sha256sum }}', 'revision'],
  ['{{ with .Values.a }}{{ end }}{{ toJson . | sha256sum }}', 'revision'],
  ['{{ with .Values.a }}{{ if . }}{{ toYaml . }}{{ end }}{{ end }}', 'nothing'],
  ['now {{ .Values.date }} {{ $now }} {{ .Release.Name }} {{/* now */}}', 'nothing'],
  ['{{`{"from": "now-1h", "legend": "{{pod}}", "to": "now"}`}}', 'nothing'],
])('%s depends on %s', (text, expected) => {
  expect(nondeterminismOf(text)).toEqual({
    onTimeOrChance: expected === 'time',
    onRevision: expected === 'revision',
  })
})

test.each([
  ['now: {{ now | date "2006" }}', 'now: {{ fail | fail "2006" }}'],
  ['{{ default (randInt 1 9) .Values.date $now }} é', '{{ default (fail 1 9) .Values.date $now }} é'],
  ['{{ print "now" `date` }}', '{{ print "now" `date` }}'],
])('only the functions of time and chance in %s are made to fail', (template, expected) => {
  expect(withFailingClock(Buffer.from(template)).toString()).toBe(expected)
})

/** Reads a chart of these files. A name that ends in .tgz is an archive of one file, of that date. */
const chartOf = (files) =>
  withPrivateFolder('test', async (folder) => {
    for (const [name, text] of Object.entries(files)) {
      const path = join(folder, 'chart', name)
      mkdirSync(dirname(path), { recursive: true })
      writeFileSync(join(folder, 'packed'), 'text')
      if (name.endsWith('.tgz')) execFileSync('tar', ['czf', path, `--mtime=${text}`, '-C', folder, 'packed'])
      else writeFileSync(path, text)
    }
    return readChartFiles(join(folder, 'chart'))
  })

test.each([
  ['charts/sub.tgz', false],
  ['Chart.lock', false],
  ['charts/sub/Chart.lock', false],
  ['scripts.tgz', true],
  ['files/charts/scripts.tgz', true],
  ['files/Chart.lock', true],
])('whether another date in %s makes another chart: %s', async (name, differs) => {
  const [one, other] = await Promise.all(['2020-01-01', '2021-01-01'].map((it) => chartOf({ [name]: it })))
  expect(one.digest !== other.digest).toBe(differs)
  expect(one.onTimeOrChance).toBe(false)
})

test.each([
  ['README.md', '{{ .Values.a }}', false],
  ['README.md', '{{ tpl (.Files.Get "README.md") . }}', true],
  ['templates/NOTES.txt', '{{ .Files.Get "a" }}', false],
])('whether a mention of the time in %s counts beside %s: %s', async (name, template, counts) => {
  expect((await chartOf({ [name]: '{{ now }}', 'templates/a.yaml': template })).onTimeOrChance).toBe(counts)
})
