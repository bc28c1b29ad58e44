// The baseline that most scripts are: one unpaged list of each kind, through the generated client.
import { ApiextensionsV1Api, CoreV1Api, KubeConfig } from '@kubernetes/client-node'

const [annotation, threshold] = process.argv.slice(2)
const config = new KubeConfig()
config.loadFromDefault()
const lists = [
  await config.makeApiClient(CoreV1Api).listConfigMapForAllNamespaces(),
  await config.makeApiClient(ApiextensionsV1Api).listCustomResourceDefinition(),
]
for (const { metadata } of lists.flatMap(({ items }) => items)) {
  if (Buffer.byteLength(metadata.annotations?.[annotation] ?? '') > Number(threshold))
    console.log(metadata.name)
}
