import { expect, test } from 'vitest'
import {
  nondeterminismOf,
  withFailingClock,
} from '../../../../../src/plan/sources/helm/render/chart-files.ts'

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
