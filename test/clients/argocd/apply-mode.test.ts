import { expect, test } from 'vitest'
import { applyMode, SYNC_OPTIONS_ANNOTATION } from '../../../src/clients/argocd/apply-mode.ts'

const SSA = 'ServerSideApply=true'
const NO_SSA = 'ServerSideApply=false'
const REPLACE = 'Replace=true'

test.each([
  { app: [], own: '', live: '', mode: 'client-side' },
  { app: [SSA], own: '', live: '', mode: 'server-side' },
  { app: [], own: SSA, live: '', mode: 'server-side' },
  { app: [], own: ` Prune=false , ${SSA} `, live: '', mode: 'server-side' },
  { app: [], own: 'ServerSideApply=True', live: '', mode: 'client-side' },
  { app: [], own: '', live: SSA, mode: 'client-side' },
  { app: [SSA], own: NO_SSA, live: '', mode: 'client-side' },
  { app: [], own: `${SSA},${NO_SSA}`, live: '', mode: 'client-side' },
  { app: [SSA], own: '', live: NO_SSA, mode: 'server-side' },
  { app: [NO_SSA], own: SSA, live: '', mode: 'server-side' },
  { app: [REPLACE], own: SSA, live: '', mode: 'replace' },
  { app: [SSA], own: `${NO_SSA},${REPLACE}`, live: '', mode: 'replace' },
  { app: [SSA], own: '', live: REPLACE, mode: 'replace' },
  { app: [REPLACE], own: 'Replace=false', live: '', mode: 'replace' },
])('app $app, manifest $own and live object $live give $mode', ({ app, own, live, mode }) => {
  expect(applyMode(app, { [SYNC_OPTIONS_ANNOTATION]: own }, { [SYNC_OPTIONS_ANNOTATION]: live })).toBe(mode)
})
