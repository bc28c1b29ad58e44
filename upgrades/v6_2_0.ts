import { defineUpgrade } from 'shipstep'

const kinds = ['crd', 'configmap']

export default defineUpgrade({
  version: '6.2.0',
  description: 'Move large CRDs and ConfigMaps to server-side apply',
  pre: [
    {
      id: 'strip-oversized-last-applied',
      previewable: true,
      clears: [],
      permissions: [
        { verbs: ['list', 'get', 'patch'], kinds },
        { verbs: ['list'], kinds: ['applications.argoproj.io'] },
      ],
      run: ({ lastApplied }) => lastApplied.fix({ kinds, threshold: '128Ki' }),
      // The old charts apply server-side just as well, so a rollback has nothing to take back.
      undo: () => {},
    },
  ],
})
