import fc from 'fast-check'
import { expect, test } from 'vitest'
import { objectPath, parseApiPath } from '../../../src/clients/kube/resource.ts'
import { decide } from '../../../src/deploy/gate/decision.ts'
import { deleteReason } from '../../../src/deploy/gate/delete-reason.ts'
import { idOf, keyOf } from '../../../src/objects/object.ts'
import { newChange } from '../../../src/plan/model/change.ts'
import { untouchedRelease } from '../../../src/plan/sources/helm/release.ts'
import { claim, hook } from '../../support/objects.ts'

const data = claim('data', '1Gi', { namespace: 'n' })
const id = idOf(data)
const release = { ...untouchedRelease({ namespace: 'n', name: 'app' }), previous: [data] }
const CAUSES = ['dropped', 'uninstalled', 'reinstalled', 'rolled-back', 'hook', 'still-rendered']
const dropping = (cause, isKept = false) => ({
  ...newChange(id, 'v1', data),
  removal: { unit: release, cause, isKept },
})
const loss = { rule: 'deletes-data', severity: 'error', object: id }

const cases = fc.record({
  change: fc.constantFrom(...CAUSES).map((cause) => dropping(cause)),
  findings: fc.subarray([loss, { ...loss, severity: 'warning' }, { ...loss, cover: { remedy: 'accept' } }]),
  planned: fc.array(
    fc.tuple(fc.constantFrom(...CAUSES), fc.boolean()).map((it) => dropping(...it)),
    { maxLength: 2 },
  ),
  hasKeepRemedy: fc.boolean(),
  reviewedDeletions: fc.constantFrom(undefined, new Set(), new Set([keyOf(id)])),
})

test('nothing passes that loses data, that the plan keeps, or that a reviewed plan lacks', () => {
  fc.assert(
    fc.property(cases, (it) => {
      const isHook = it.change.removal.cause === 'hook'
      const isKept = !isHook && (it.hasKeepRemedy || it.planned.some(({ removal }) => removal.isKept))
      const mustStay = it.findings.includes(loss) || isKept || it.reviewedDeletions?.size === 0
      expect(decide(it).do === 'pass').toBe(!mustStay)
      if (isHook) expect(decide(it).do).not.toBe('keep')
    }),
    { numRuns: 500 },
  )
})

test.each([
  ['upgrade', 'pending-upgrade', [], [], 'dropped'],
  ['upgrade', 'pending-upgrade', [claim('data')], [], 'still-rendered'],
  ['upgrade', 'pending-upgrade', [], [hook(claim('data'), 'post-upgrade')], 'hook'],
  ['upgrade', 'pending-upgrade', [], [hook(claim('data'), 'pre-install')], 'dropped'],
  ['upgrade', 'pending-upgrade', [claim('data', '1Gi', { namespace: 'other' })], [], 'dropped'],
  ['upgrade', 'pending-rollback', [], [], 'rolled-back'],
  ['upgrade', 'failed', [claim('data')], [], 'rolled-back'],
  ['upgrade', 'uninstalling', [claim('data')], [], 'rolled-back'],
  ['rollback', 'pending-rollback', [], [], 'dropped'],
  ['uninstall', 'deployed', [], [hook(claim('data'), 'pre-delete')], 'hook'],
  ['delete', 'uninstalling', [claim('data')], [], 'uninstalled'],
])("Helm's record tells why it deletes: %s while %s (%#)", (verb, status, templates, hooks, cause) => {
  expect(
    deleteReason(id, verb, release, { status, templates: () => templates, hooks: () => hooks }).cause,
  ).toBe(cause)
})

test('the path of any object leads back to it', () => {
  const word = fc.constantFrom('a', 'namespaces', 'apis', 'api', 'v1', 'status')
  const name = fc.oneof(word, fc.constant('system:a b'))
  fc.assert(
    fc.property(
      fc.constantFrom('', 'example.com'),
      word,
      fc.option(word, { nil: '' }),
      name,
      (group, plural, namespace, name) => {
        const apiVersion = group ? `${group}/v1` : 'v1'
        const path = objectPath(
          { group, apiVersion, plural, namespaced: namespace !== '' },
          { namespace, name },
        )
        expect(parseApiPath(path)).toEqual({ apiVersion, plural, namespace, name, subresource: '' })
      },
    ),
  )
})
