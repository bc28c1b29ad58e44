import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { atRiskFields } from '../../../src/objects/fields/at-risk.ts'
import { wasOwnershipStored, withoutLastApplied } from '../../../src/objects/fields/entries.ts'
import {
  ANNOTATIONS_PATH,
  formatFieldSet,
  LAST_APPLIED_PATH,
} from '../../../src/objects/fields/field-path.ts'
import { FieldSet } from '../../../src/objects/fields/field-set.ts'
import { handOver } from '../../../src/objects/fields/hand-over.ts'
import { clientSideEntries, entryKey, ownedFields } from '../../../src/objects/fields/managers.ts'
import { planUndo } from '../../../src/objects/fields/undo.ts'

// Several entries must coincide for most faults to show, which a hundred runs often miss.
fc.configureGlobal({ ...fc.readConfigureGlobal(), numRuns: 1000 })

const CSA = 'kubectl-client-side-apply'
const entry = (manager, operation, paths, rest = {}) => ({
  manager,
  operation,
  apiVersion: 'v1',
  fieldsV1: new FieldSet(paths).toFieldsV1(),
  ...rest,
})
const owned = (entries) => FieldSet.union(entries.map(ownedFields))
const sourcesOf = (managedFields) => clientSideEntries({ managedFields })

const paths = fc.array(
  fc.oneof(
    {
      weight: 6,
      arbitrary: fc.array(fc.constantFrom('f:a', 'f:b', 'k:{"name":"x"}', 'v:"y"'), {
        minLength: 1,
        maxLength: 4,
      }),
    },
    fc.constant(LAST_APPLIED_PATH),
  ),
  { minLength: 1, maxLength: 6 },
)
const entries = fc.uniqueArray(
  fc
    .tuple(
      fc.constantFrom(CSA, 'helm', 'script', 'kube-controller-manager', 'shipstep-kept'),
      fc.constantFrom('Update', 'Update', 'Apply'),
      paths,
      fc.constantFrom({}, {}, { apiVersion: 'v2' }, { subresource: 'status' }),
    )
    .map((parts) => entry(...parts)),
  { selector: entryKey, maxLength: 6 },
)

describe('field sets', () => {
  test('survive a round trip through FieldsV1', () => {
    fc.assert(
      fc.property(paths, (list) =>
        FieldSet.parse(new FieldSet(list).toFieldsV1()).equals(new FieldSet(list)),
      ),
    )
  })

  test('mark an owned leaf with "." once it has children', () => {
    const united = FieldSet.union([
      FieldSet.parse({ 'f:data': {} }),
      FieldSet.parse({ 'f:data': { 'f:a': {} } }),
    ])
    expect(united.toFieldsV1()).toEqual({ 'f:data': { '.': {}, 'f:a': {} } })
  })
})

describe('the hand-over', () => {
  test('loses no path and invents none, in any API version or subresource', () => {
    fc.assert(
      fc.property(entries, paths, (before, kept) => {
        const after = handOver(before, sourcesOf(before), 'helm', new FieldSet(kept)).entries
        for (const { apiVersion, subresource } of [...before, ...after]) {
          const alike = (list) =>
            owned(
              list.filter((other) => other.apiVersion === apiVersion && other.subresource === subresource),
            )
          expect(alike(after).equals(alike(before))).toBe(true)
        }
        expect(new Set(after.map(entryKey)).size).toBe(after.length)
      }),
    )
  })

  test('changes nothing on a second pass', () => {
    const pass = (list) => withoutLastApplied(handOver(list, sourcesOf(list), 'helm').entries)
    // No manifest consists of last-applied alone.
    const isRealistic = (list) =>
      list.every((it) => it.operation === 'Update' || withoutLastApplied([it]).length > 0)
    fc.assert(
      fc.property(
        entries.filter(isRealistic),
        (before) => void expect(pass(pass(before))).toEqual(pass(before)),
      ),
    )
  })

  test("never touches a controller's entry or a subresource's", () => {
    fc.assert(
      fc.property(entries, (before) => {
        const others = (list) =>
          list.filter(({ manager, subresource }) => subresource || manager === 'kube-controller-manager')
        expect(others(handOver(before, sourcesOf(before), 'helm').entries)).toEqual(others(before))
      }),
    )
  })

  test('reports an entry of another API version, and leaves it in place', () => {
    const before = [
      entry('helm', 'Apply', [['f:a']]),
      entry(CSA, 'Update', [['f:b']], { apiVersion: 'v1beta1' }),
    ]
    expect(handOver(before, sourcesOf(before), 'helm')).toEqual({ entries: before, stranded: [before[1]] })
  })

  test('does not take its API version from an entry that owns only last-applied', () => {
    const before = [
      entry(CSA, 'Update', [LAST_APPLIED_PATH], { apiVersion: 'v2' }),
      entry(CSA, 'Update', [['f:a']]),
    ]
    const after = withoutLastApplied(handOver(before, sourcesOf(before), 'helm').entries)
    expect(after).toEqual([entry('helm', 'Apply', [['f:a']])])
  })

  test('is known to be stored only if the server kept every entry', () => {
    const sent = [entry('helm', 'Apply', [['f:a']])]
    expect(
      [sent, [], [entry(CSA, 'Update', [['f:a']])]].map((stored) => wasOwnershipStored(sent, stored)),
    ).toEqual([true, false, false])
  })

  test('can always be undone while nothing else has changed', () => {
    fc.assert(
      fc.property(entries, (others) => {
        const before = [
          entry(CSA, 'Update', [LAST_APPLIED_PATH, ['f:c']]),
          ...others.filter(({ manager }) => manager !== CSA),
        ]
        const after = withoutLastApplied(handOver(before, sourcesOf(before), 'helm').entries)
        const undo = planUndo(
          { uid: '1', lastApplied: '{}', before, after },
          { uid: '1', managedFields: after },
        )
        expect(wasOwnershipStored(before, undo.entries)).toBe(true)
      }),
    )
  })
})

test('an undo gives the map of annotations back to the editor that lost it with the last one', () => {
  const script = (...more) => entry('script', 'Update', [['f:a'], ...more])
  const before = [script(ANNOTATIONS_PATH), entry(CSA, 'Update', [LAST_APPLIED_PATH, ['f:b']])]
  const helm = entry('helm', 'Apply', [['f:b']])
  const change = { uid: '1', lastApplied: '{}', before, after: [before[0], helm] }
  expect(planUndo(change, { uid: '1', managedFields: [script(), helm] }).entries).toEqual(before.toReversed())
})

test('at risk is what neither manifest of the target sets, and nobody else owns', () => {
  const data = (...keys) => new FieldSet(keys.map((key) => ['f:data', `f:${key}`]))
  const fields = data('charted', 'dropped', 'shared', 'hotfix')
  const manifests = { next: { data: { charted: '' } }, previous: { data: { dropped: '' } } }
  expect(formatFieldSet(atRiskFields(fields, data('shared'), manifests))).toEqual(['.data.hotfix'])
  expect(formatFieldSet(atRiskFields(fields, data('shared'), {}))).toEqual([
    '.data.charted',
    '.data.dropped',
    '.data.hotfix',
  ])
})
