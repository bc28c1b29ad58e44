import { hash } from 'node:crypto'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Secrets } from '../../../src/objects/secrets/secrets.ts'
import { summarizeChange } from '../../../src/plan/review/summary.ts'
import { annotated, configMap, deployment, secret } from '../../support/objects.ts'
import { changeSetFrom, editedBy, upgrade } from '../../support/plain.ts'

async function summaryOf({ was, is, live, declared = {}, held = {} }) {
  const secrets = new Secrets()
  for (const [name, value] of Object.entries(declared)) secrets.add(value, { name })
  secrets.addFrom([secret('s', held), is])
  const { changes } = await changeSetFrom(
    upgrade([was], [is], { live: live ? [editedBy('kubectl-edit', live, 'data', 'k')] : [] }),
  )
  return summarizeChange(changes[0], secrets, true)
}
const shown = async (scenario) =>
  (await summaryOf(scenario)).fields
    .filter(({ path }) => !path.includes('helm') && !path.includes('managed-by'))
    .map(({ before, after }) => [before, after])

const FORMS = [
  (value) => configMap('c', { PIN: value }),
  (value) => configMap('c', { k: `level: info\npin: "${value}"\n` }),
  (value) => deployment('d', {}, [{ name: 'app', image: 'app', env: [{ name: 'APP_PIN', value }] }]),
  (value) => deployment('d', {}, [{ name: 'app', image: 'app', args: ['serve', `--pin=${value}`] }]),
]
const aSecret = fc.stringMatching(/^[A-Z0-9]{1,12}$/)

test('nothing in a summary depends on a secret, however short, or on an old or typed value in its place', async () => {
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom(...FORMS),
      fc.uniqueArray(aSecret, { minLength: 3, maxLength: 3 }),
      async (form, values) => {
        const of = ([old, typed, pin]) =>
          summaryOf({ was: form(old), live: form(typed), is: form(pin), declared: { pin } })
        const withoutLengths = (summary) =>
          JSON.stringify(summary, (key, it) => (key === 'masked' ? undefined : it))
        expect(withoutLengths(await of(values))).toBe(
          withoutLengths(await of(['old-one', 'typed-one', 'the-new-one'])),
        )
      },
    ),
  )
})

const k = (value) => configMap('c', { k: value })
const checksummed = (digit) => annotated(k('same'), { 'checksum/secret': digit.repeat(64) })

test.each([
  [
    'the other lines of a file stay',
    { was: k('a: 1\npin: 4821'), is: k('a: 2\npin: 9310'), declared: { pin: '9310' } },
    [['a: 1\n(masked)', 'a: 2\npin: (masked)']],
  ],
  [
    'a line that somebody has typed in another form goes',
    {
      was: k('a: 1\npw=hunter2hunter2'),
      is: k('a: 1\npw=hunter2hunter2'),
      live: k('a: 1\npw = rotated'),
      declared: { pw: 'hunter2hunter2' },
    },
    [['a: 1\n(masked)', 'a: 1\npw=(masked)']],
  ],
  [
    'a short password in a URL goes',
    { was: k('none'), is: k('db://u:hunter@h'), held: { password: 'hunter' } },
    [['none', 'db://u:(masked)@h']],
  ],
  [
    "a Secret's user, port and switch hide no other text",
    { was: k('0'), is: k('admin on 5432: true'), held: { user: 'admin', port: '5432', tls: 'true' } },
    [['0', 'admin on 5432: true']],
  ],
  [
    'a count is not taken for a secret of one digit',
    { was: deployment('d', { replicas: 2 }), is: deployment('d', { replicas: 1 }), declared: { shard: '1' } },
    [[2, 1]],
  ],
  ...[
    ['after a flag', 'mysql -px@y1', 'mysql -p(masked)'],
    ['in base64 with its user', `Basic ${btoa('admin:x@y1')}`, 'Basic (masked)'],
    ['escaped for a URL', 'db://u:x%40y1@h', 'db://u:(masked)@h'],
    ['as the start of its hash', `v-${hash('sha256', 'x@y1').slice(0, 10)}`, 'v-(masked)'],
  ].map(([form, text, masked]) => [
    `a short secret goes ${form}`,
    { was: k('none'), is: k(text), declared: { pin: 'x@y1' } },
    [['none', masked]],
  ]),
  [
    "a commit's hash stays",
    {
      was: configMap('c', { GIT_HASH: 'a'.repeat(40) }),
      is: configMap('c', { GIT_HASH: 'b'.repeat(40) }),
      held: { pin: '1' },
    },
    [['a'.repeat(40), 'b'.repeat(40)]],
  ],
  [
    'a checksum would let a guess be tested',
    { was: checksummed('a'), is: checksummed('b'), held: { pin: '1' } },
    [['(masked)', '(masked)']],
  ],
])('%s', async (_, scenario, expected) => {
  expect(await shown(scenario)).toEqual(expected)
})

test("a short secret goes from a program's output and a server's message, and not from shipstep's own words", () => {
  const secrets = new Secrets()
  for (const value of ['data', 'x7Kq2p', '42']) secrets.add(value)
  expect(secrets.mask('deletes-data: Invalid value: "42", x7Kq2p, 42 objects')).toBe(
    'deletes-data: Invalid value: "(masked)", (masked), 42 objects',
  )
  expect(secrets.maskOutput('  | Log in with data')).toBe('  | Log in with (masked)')
})

test('a secret that a parser takes for an anchor is masked in its error', () => {
  const secrets = new Secrets()
  secrets.add('*Xk29sLq0vB7m')
  expect(secrets.mask("unknown anchor 'Xk29sLq0vB7m' referenced")).toBe(
    "unknown anchor '(masked)' referenced",
  )
})
