import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { decodeRecord, pack } from '../../src/state/backup-format.ts'

test('a backup in format 1 opens whole', async () => {
  const entry = {
    apiVersion: 'v1',
    time: '2026-12-25T11:44:02Z',
    fieldsType: 'FieldsV1',
    fieldsV1: { 'f:data': { '.': {}, 'f:a': {} } },
  }
  const record = {
    group: '',
    kind: 'ConfigMap',
    namespace: 'platform',
    name: 'dashboard',
    uid: '1',
    lastApplied: '{"data":{"a":"é"}}\n',
    before: [{ ...entry, manager: 'kubectl-client-side-apply', operation: 'Update' }],
    after: [{ ...entry, manager: 'helm', operation: 'Apply' }],
    supersedes: true,
  }
  expect(await decodeRecord(gzipSync(JSON.stringify(record)).toString('base64'))).toEqual(record)
})

test('packing keeps every item in order, and overfills only with a single item', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(120)), (weights) => {
      const groups = pack(weights, (weight) => weight, 100)
      expect(groups.flat()).toEqual(weights)
      for (const group of groups)
        expect(group.length === 1 || group.reduce((sum, weight) => sum + weight) <= 100).toBe(true)
    }),
  )
})
