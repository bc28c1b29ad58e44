// A recording is what the API server showed of one namespace during a deploy, as gzipped JSON. `steps` has each new
// state of an object, with the server's time. `deployedAt` and `verifiedAt` say when the run began, and its verification.
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { gunzipSync, gzipSync } from 'node:zlib'

const COLLECTIONS = {
  '/api/v1': ['pods', 'services', 'events'],
  '/apis/apps/v1': ['deployments', 'statefulsets', 'daemonsets', 'replicasets'],
  '/apis/batch/v1': ['jobs'],
  '/apis/discovery.k8s.io/v1': ['endpointslices'],
}

const fileOf = (name: string) => join(import.meta.dirname, 'recordings', `${name}.json.gz`)

/** Watches the scene's namespace until `stop`. */
export function startRecording(scene) {
  const steps = []
  const watches = Object.entries(COLLECTIONS).flatMap(([api, plurals]) =>
    plurals.map((plural) => {
      const path = `${api}/namespaces/${scene.namespace}/${plural}`
      const watch = scene.program('kubectl', ['get', `--raw=${path}?watch&timeoutSeconds=1800`], {
        reject: false,
      })
      createInterface(watch.stdout).on('line', (line) => {
        const { type, object } = JSON.parse(line)
        object.metadata.managedFields = undefined
        steps.push({ at: Date.now(), path, isDeleted: type === 'DELETED', object })
      })
      return watch
    }),
  )
  return {
    steps,
    async stop() {
      for (const watch of watches) watch.kill()
      await Promise.all(watches)
    },
  }
}

export function saveRecording(name: string, recording) {
  writeFileSync(fileOf(name), gzipSync(JSON.stringify(recording), { level: 9 }))
}

export function loadRecording(name: string) {
  return existsSync(fileOf(name)) ? JSON.parse(gunzipSync(readFileSync(fileOf(name))).toString()) : undefined
}
