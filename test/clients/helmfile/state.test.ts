import { expect, test } from 'vitest'
import { stringify } from 'yaml'
import { asUpgrade, DIFF_MARKER, dryRunArgs, parseHelmArgs } from '../../../src/clients/helm/args.ts'
import { formatFlags, parseHelmfileArgs } from '../../../src/clients/helm/flags.ts'
import { parseReleases } from '../../../src/clients/helmfile/state.ts'

// conda-forge has no helmfile 1.7, so these inputs are STAND-INS for what it prints and passes.

const releasesOf = (state) =>
  parseReleases(stringify({ filepath: 'helmfile.yaml', ...state }), {
    environment: 'default',
    defaultNamespace: 'default',
    userFlags: [],
  })

test('a condition is a path into the values, or what a conditionTemplate has come out as', () => {
  const conditions = [undefined, 'true', 'True', 'a.enabled', 'false', 'b.enabled']
  const releases = releasesOf({
    renderedvalues: { a: { enabled: true }, b: { enabled: false } },
    releases: conditions.map((condition) => ({ name: 'r', condition })),
  })
  expect(releases.map(({ isEnabled }) => isEnabled)).toEqual([true, true, true, true, false, false])
})

test('templateArgs do not reach the dry run, as they do not reach the upgrade', () => {
  const templateArgs = ['--dry-run=server', '--set a=1']
  const [{ file }] = releasesOf({ helmDefaults: { templateArgs }, releases: [{ name: 'r' }] })
  const diff = parseHelmArgs(
    `diff upgrade r ./c --set a=2 ${DIFF_MARKER} ${templateArgs.join(' ')} --wait`.split(' '),
  )
  expect(
    dryRunArgs(asUpgrade(diff, [], parseHelmfileArgs(file.templateArgs).flags), { version: '3.9.0' }).join(
      ' ',
    ),
  ).toBe('upgrade --install r ./c --set=a=2 --wait --dry-run --disable-openapi-validation --output=json')
})

test.each([
  [{ verify: true, keyring: 'own' }, { keyring: 'repo' }, {}, '--verify --keyring=own'],
  [{}, { verify: true, keyring: 'repo' }, { keyring: 'default' }, '--verify --keyring=repo'],
  [{}, {}, { verify: true }, '--verify'],
  [{ verify: false }, { verify: true }, { verify: true }, ''],
  [{ verify: true }, { oci: true }, {}, ''],
])('a signature is checked as the upgrade will check it (%#)', (release, repository, helmDefaults, flags) => {
  const [{ signatureFlags }] = releasesOf({
    helmDefaults,
    repositories: [{ name: 'repo', ...repository }],
    releases: [{ name: 'r', chart: 'repo/r', ...release }],
  })
  expect(formatFlags(signatureFlags)).toBe(flags)
})
