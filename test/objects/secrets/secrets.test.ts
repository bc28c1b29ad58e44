import fc from 'fast-check'
import { expect, test } from 'vitest'
import { couldBeMaskOf, Secrets } from '../../../src/objects/secrets/secrets.ts'
import { secretValueKeys } from '../../../src/plan/sources/helm/secret-values.ts'
import { configMap, secret } from '../../support/objects.ts'

function knowing(...values) {
  const secrets = new Secrets()
  secrets.addFrom(values.map((value) => secret('s', { value })))
  return secrets
}

test('a value is masked however it is encoded, and the text around it stays', () => {
  fc.assert(
    fc.property(fc.stringMatching(/^[A-Z][A-Z"'\\/@&< ]{6,150}[A-Z]$/), (value) => {
      const { mask } = knowing(value)
      const inJson = JSON.stringify(value).slice(1, -1)
      for (const spelling of [
        value,
        btoa(value),
        encodeURIComponent(value),
        new URLSearchParams({ value }).toString().slice('value='.length),
        inJson,
        inJson.replaceAll('&', '\\u0026').replaceAll('<', '\\u003c'),
        value.replaceAll("'", "''"),
      ])
        expect(mask(configMap('c', { a: `1${spelling}2` })).data.a).toBe('1(masked)2')
    }),
  )
})

test('so is a value within a longer base64 text', () => {
  fc.assert(
    fc.property(fc.stringMatching(/^[a-z]{0,5}$/), fc.stringMatching(/^[A-Z]{8,99}$/), (user, password) => {
      const rest = knowing(password).mask(btoa(`${user}:${password}!`))
      expect(rest).toMatch(/^[^(]{0,9}\(masked\)[^(]{0,5}$/)
    }),
  )
})

test.each([
  [
    'an indented file',
    'user: app\nhost: db one\n',
    'a:\n  user: app\n  host: db one\nb: 1',
    'a:\n  (masked)\nb: 1',
  ],
  ['a line of a key', '--BEGIN--\nMIIEvQIBADANBg\n--END--', 'got MIIEvQIBADANBg.', 'got (masked).'],
  ['a password in a file', 'user=app\npassword=hunter2hunter2\n', 'p: hunter2hunter2', 'p: (masked)'],
  ['a password in a URL', 'postgres://app:hunter2hunter2@db/x', 'hunter2hunter2', '(masked)'],
  ['a folded text', 'correct horse battery staple', 'p: correct horse\n  battery staple', 'p: (masked)'],
  ['a number', '123456789', 123456789, '(masked)'],
  ['no ordinary line of a file', 'level: warning\ntoken: hunter2hunter2', 'level: warning', 'level: warning'],
  ['no short value', 'admin', 'admin', 'admin'],
])('it masks %s', (_, value, text, expected) => {
  expect(knowing(value).mask(text)).toBe(expected)
})

test("a program's output loses each line of a file", () => {
  expect(knowing('level: warning\nhost: db.internal').maskOutput('  | host: db.internal')).toBe(
    '  | (masked)',
  )
})

test('a value that is in the name of an object is no secret, even if it is added again', () => {
  const secrets = knowing('postgres')
  secrets.addFrom([configMap('postgres-settings')])
  secrets.add('postgres\n')
  expect(secrets.mask('postgres')).toBe('postgres')
})

test.each([
  ['a reference', ['db:\n  user: app\n  password: ref+vault://a#b'], [], {}, ['password']],
  ['one in a flow map', ["values: [{a: 1, token: 'ref+file://t', b: 2}]"], [], {}, ['token']],
  ['one in a list', ['keys:\n  - ref+file://a'], [], {}, ['keys']],
  ['a template that fetches one', ['key: {{ fetchSecretValue .Values.path }}'], [], {}, ['key']],
  [
    'a state value that is one',
    ['mine: {{ .Values.db.pw }}'],
    [],
    { db: { pw: 'ref+a://b' } },
    ['pw', 'mine'],
  ],
  ['one in a block', ['conf: |\n  user: a\n  pw: ref+file://a'], [], {}, ['conf', 'pw']],
  ['one after a comment', ['a/b: # see: here\n  {{ fetchSecretValue "x" }}'], [], {}, ['a/b']],
  ['one after a map in a list', ['all:\n- {a: 1}\n- ref+file://a'], [], {}, ['all', 'a']],
  ['one in a variable', ['{{ $p := fetchSecretValue "x" }}\nuser: a\nmine: {{ $p }}'], [], {}, ['mine']],
  [
    'a state value that is got by name',
    ['mine: {{ .Values | get "a-b" }}'],
    [],
    { 'a-b': 'ref+a://b' },
    ['a-b', 'mine'],
  ],
  ['a sops file', [], ['db:\n  pass: ENC[AES256_GCM,data:x]\nsops:\n  version: 3.9.0'], {}, ['pass']],
])('the files tell the key of %s', (_, plain, encrypted, stateValues, keys) => {
  expect([...secretValueKeys(plain, encrypted, { inline: [], stateValues })]).toEqual(keys)
})

test('a masked text may be the one that it was made from, and no other around its secrets', () => {
  const words = fc.array(fc.constantFrom('SECRET-ONE', 'SECRET-TWO', '.', 'a', '[]'))
  fc.assert(
    fc.property(words, (parts) => {
      const plain = `<${parts.join('')}>`
      const masked = knowing('SECRET-ONE', 'SECRET-TWO').mask(plain)
      expect(couldBeMaskOf(masked, plain)).toBe(true)
      expect(couldBeMaskOf(masked, `${plain}x`)).toBe(false)
      expect(couldBeMaskOf(masked, `x${plain}`)).toBe(false)
    }),
  )
})

test("the operator's own words stay readable", () => {
  const secrets = new Secrets()
  secrets.exempt('production')
  secrets.addFrom([secret('s', { environment: 'production', password: 'hunter2hunter2' })])
  expect(secrets.mask('-e production hunter2hunter2')).toBe('-e production (masked)')
})
