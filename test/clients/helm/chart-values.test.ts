import fc from 'fast-check'
import { expect, test } from 'vitest'
import {
  droppedKeys,
  guessNewKey,
  possiblyIgnoredKeys,
  withoutKeys,
} from '../../../src/clients/helm/chart-values.ts'

const chart = (defaults, ...named) => ({ defaults, named: new Set(named), switches: new Map(), manifest: '' })

test.each([
  [
    'a key that moves down',
    { days: 9 },
    chart({ days: 7 }),
    chart({ store: { days: 7 } }),
    ['days store.days'],
  ],
  [
    'one that moves up',
    { a: { b: { days: 9 } } },
    chart({ a: { b: { days: 7 } } }),
    chart({ a: { days: 7 } }),
    ['a.b.days a.days'],
  ],
  [
    'one that is respelt',
    { keep_days: 9 },
    chart({ keep_days: 7 }),
    chart({ keepDays: 7 }),
    ['keep_days keepDays'],
  ],
  [
    'a renamed parent',
    { server: { port: 9 } },
    chart({ server: { port: 7 } }),
    chart({ web: { port: 7 } }),
    ['server.port web.port'],
  ],
  [
    "not another component's key",
    { a: { port: 9 } },
    chart({ a: { port: 7 }, b: { x: 1 } }),
    chart({ b: { x: 1, port: 7 } }),
    ['a.port'],
  ],
  [
    'a free map',
    { labels: { team: 'a' } },
    chart({ labels: {} }),
    chart({ pod: { labels: {} } }),
    ['labels.team pod.labels.team'],
  ],
  ['a key that only the old templates named', { motd: 'a' }, chart({}, 'motd'), chart({}), ['motd']],
  ['one that the new ones name', { motd: 'a' }, chart({ motd: '' }), chart({}, 'motd'), []],
  ['a map that they pass on', { limits: { cpu: 2 } }, chart({ limits: { cpu: 1 } }), chart({}, 'limits'), []],
  ['one that was never known', { typo: 1 }, chart({}), chart({}), []],
  ['a copy of the old default', { psp: false }, chart({ psp: false }), chart({}), []],
  [
    'whose successor has another',
    { days: 7 },
    chart({ days: 7 }),
    chart({ store: { days: 1 } }),
    ['days store.days'],
  ],
  [
    'of what is off, only the switch',
    { ui: { enabled: false, port: 9 } },
    chart({ ui: { enabled: true, port: 7 } }),
    chart({}),
    ['ui.enabled'],
  ],
])('the values that a new chart may ignore: %s', (_, given, old, next, expected) => {
  const keys = possiblyIgnoredKeys(given, old, next).map((key) => [key, guessNewKey(key, old, next)])
  expect(keys.map((pair) => pair.flatMap((key) => key?.join('.') ?? []).join(' '))).toEqual(expected)
})

test('a chart ignores nothing that it knew itself, and nothing once the suspects are taken out', () => {
  const { values } = fc.letrec((tie) => ({
    values: fc.dictionary(
      fc.constantFrom('a', 'b', 'enabled'),
      fc.oneof({ maxDepth: 2 }, fc.boolean(), fc.nat(2), tie('values')),
      { maxKeys: 3 },
    ),
  }))
  fc.assert(
    fc.property(values, values, values, (given, old, next) => {
      expect(possiblyIgnoredKeys(given, chart(old), chart(old))).toEqual([])
      const suspects = possiblyIgnoredKeys(given, chart(old), chart(next))
      const rest = possiblyIgnoredKeys(withoutKeys(given, suspects), chart(old), chart(next))
      expect(rest.filter((key) => suspects.some((it) => it.join() === key.join()))).toEqual([])
    }),
  )
})

test.each([
  [
    'a key that the new values lack is dropped',
    { db: { host: 'h', port: 1 } },
    { db: { port: 2 } },
    ['db.host'],
  ],
  ['one that equals the default is not', { level: 'info' }, {}, []],
  [
    'nor one that has moved',
    { host: 'db.example.com', tls: true },
    { db: { url: 'db.example.com', tls: true } },
    [],
  ],
  ['but a common value does not show a move', { tls: true }, { debug: true }, ['tls']],
  ['nor is one whose parent is set to something else', { db: { host: 'h' } }, { db: null }, []],
  ['nor an empty map', { labels: {} }, undefined, []],
])('%s', (_, stored, config, dropped) => {
  expect(droppedKeys(stored, { config, chart: { values: { level: 'info' } } })).toEqual(dropped)
})
