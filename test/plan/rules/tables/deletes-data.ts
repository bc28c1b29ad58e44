import { claim, configMap, hook, kept, namespace, shrinkingSet, widgetCrd } from '../../../support/objects.ts'
import { editedBy, error, tally, upgrade, warning } from '../../../support/plain.ts'

const crd = widgetCrd('example.com')
const owned = {
  id: { group: '', kind: 'PersistentVolumeClaim', namespace: 'n', name: 'owned' },
  otherOwners: [],
}
const impact = (more) => ({
  impact: { dependents: [], scaledAway: [], uniqueKeys: [], unreadable: [], ...more },
})
const edited = (manager) => ({ live: [editedBy(manager, configMap('c', { k: 'mine' }), 'data', 'k')] })

export default [
  ['a dropped ConfigMap is no loss', upgrade([configMap('c')], [])],
  ['nor is a claim with the keep policy', upgrade([kept(claim('data'))], [])],
  ['a dropped claim is', upgrade([claim('data')], []), error('data', 'this volume claim (1Gi)', 'keep')],
  ['a Namespace is', upgrade([namespace('own')], []), error('own', 'all that is in it', 'keep')],
  [
    'an empty CRD is none',
    upgrade([crd], [], { facts: { [crd.metadata.name]: { usage: { objects: tally(0) } } } }),
  ],
  [
    'a CRD with objects is',
    upgrade([crd], [], { facts: { [crd.metadata.name]: { usage: { objects: tally(1) } } } }),
    error(crd.metadata.name, '1 Widget (n/w)', 'keep'),
  ],
  [
    'an uninstall that was asked for needs consent too',
    upgrade([claim('data')], [], { settings: { isUninstallAskedFor: true } }),
    error('data', 'is uninstalled', 'keep'),
  ],
  [
    'a move offers adopt first',
    { releases: { old: { was: [claim('data')] }, heir: { is: [claim('data')] } } },
    error('data', 'although release n/heir renders it', 'adopt', 'keep'),
  ],
  [
    'the keep policy does not stop a hook',
    upgrade([kept(claim('data'))], [hook(kept(claim('data')))]),
    error('data', 'has a hook of this name'),
  ],
  [
    'an owner takes its claim',
    upgrade([configMap('c')], [], { facts: { c: impact({ dependents: [owned] }) } }),
    error('c', 'what it owns: PersistentVolumeClaim n/owned', 'keep'),
  ],
  [
    'unless another owner stays',
    upgrade([configMap('c')], [], {
      facts: { c: impact({ dependents: [{ ...owned, otherOwners: [['other']] }] }) },
    }),
  ],
  [
    'a scale-down takes claims',
    upgrade([shrinkingSet('q', 2)], [shrinkingSet('q', 1)], {
      facts: { q: impact({ scaledAway: [owned] }) },
    }),
    error('q', 'is scaled down'),
  ],
  [
    "a person's key is data",
    upgrade([configMap('c')], [], edited('kubectl-edit')),
    error('c', 'has put in k', 'keep'),
  ],
  [
    "an operator's key may be",
    upgrade([configMap('c')], [], edited('operator')),
    warning('c', 'has put in k', 'keep'),
  ],
  [
    'what cannot be read is said',
    upgrade([configMap('c')], [], { facts: { c: impact({ unreadable: ['pods'] }) } }),
    warning(undefined, 'may not read pods'),
  ],
]
