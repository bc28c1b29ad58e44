import { configMap } from '../../../support/objects.ts'
import { error, throughArgoCd, upgrade } from '../../../support/plain.ts'

const growing = () => upgrade([configMap('c')], [configMap('c', { v: 'x'.repeat(270_000) })])

export default [
  ['Argo CD applies it client-side', throughArgoCd(growing()), error('c', 'Too long')],
  ['Argo CD applies it server-side', throughArgoCd(growing(), { syncOptions: ['ServerSideApply=true'] })],
  ['Helm writes no such annotation', growing()],
]
