// A recording is what the API server showed of one namespace during a deploy, as gzipped JSON. `steps` has each new
// state of an object, with the server's time. `deployedAt` and `verifiedAt` say when the run began, and its verification.

import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { get } from 'node:https'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { gunzipSync, gzipSync } from 'node:zlib'

/** The recorded kinds, by their group. */
export const KINDS = {
  '': ['Pod', 'Service', 'PersistentVolumeClaim', 'Event'],
  apps: ['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet'],
  batch: ['Job'],
  'discovery.k8s.io': ['EndpointSlice'],
}

const fileOf = (name: string) => join(import.meta.dirname, 'recordings', `${name}.json.gz`)

/** Watches the scene's namespace until `stop`. */
export async function startRecording(scene) {
  const { clusters, users } = JSON.parse(readFileSync(scene.cluster.kubeconfig, 'utf8'))
  const { server, 'certificate-authority': authority } = clusters[0].cluster
  const options = { ca: readFileSync(authority), headers: { authorization: `Bearer ${users[0].user.token}` } }
  const paths = Object.entries(KINDS).flatMap(([group, kinds]) =>
    kinds.map(
      (kind) =>
        `${group ? `/apis/${group}` : '/api'}/v1/namespaces/${scene.namespace}/${kind.toLowerCase()}s`,
    ),
  )
  const steps = []
  const watches = await Promise.all(
    paths.map(async (path) => {
      const [watch] = await once(
        get(`${server}${path}?watch&resourceVersion=0&timeoutSeconds=1800`, options),
        'response',
      )
      const lines = createInterface(watch).on('line', (line) => {
        const { type, object } = JSON.parse(line)
        object.metadata.managedFields = undefined
        steps.push({ at: Date.now(), path, isDeleted: type === 'DELETED', object })
      })
      return () => {
        lines.close()
        watch.destroy()
      }
    }),
  )
  return { steps, stop: () => void watches.map((end) => end()) }
}

export function saveRecording(name: string, recording) {
  writeFileSync(fileOf(name), gzipSync(JSON.stringify(recording), { level: 9 }))
}

export function loadRecording(name: string) {
  return JSON.parse(gunzipSync(readFileSync(fileOf(name))).toString())
}
