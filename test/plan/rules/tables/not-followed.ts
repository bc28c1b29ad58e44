import { upgrade, warning } from '../../../support/plain.ts'

const unfollowed = (impact) =>
  upgrade([], [], { set: { unfollowed: [{ id: { name: 'shop' }, reason: 'it is a plugin', impact }] } })

export default [
  [
    'one that prunes',
    unfollowed({ prunes: true, claims: 2 }),
    warning('shop', 'it is a plugin. It prunes by itself, and holds 2 volume claims'),
  ],
  [
    'one whose claims are not known',
    unfollowed({ prunes: false }),
    warning('shop', 'does not prune by itself, and may hold'),
  ],
  ['none', upgrade([], [])],
]
