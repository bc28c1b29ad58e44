import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { Readable } from 'node:stream'
import { onTestFinished } from 'vitest'
import { type CheckOptions, checkManifests } from '../../../src/commands/check/manifests.ts'
import { parseManifests } from '../../../src/objects/manifests/parse.ts'
import { readManifests } from '../../../src/plan/sources/manifests/read.ts'

export const configMap = (name: string, fields: object = {}, metadata: object = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, ...metadata },
  ...fields,
})

export const deployment = (container: object, metadata: object = {}) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web', ...metadata },
  spec: {
    selector: { matchLabels: { app: 'web' } },
    template: {
      metadata: { labels: { app: 'web' } },
      spec: { containers: [{ name: 'web', image: 'web', ...container }] },
    },
  },
})

export const application = (syncPolicy: object, metadata: object = {}) => ({
  apiVersion: 'argoproj.io/v1alpha1',
  kind: 'Application',
  metadata: { name: 'shop', namespace: 'argocd', ...metadata },
  spec: { destination: { namespace: 'store' }, syncPolicy },
})

export const REPEATED_ENV = {
  env: [
    { name: 'MODE', value: 'a' },
    { name: 'OTHER', value: 'b' },
    { name: 'MODE', value: 'c' },
  ],
}

export const parse = (input: string | object, file = 'in.yaml') =>
  parseManifests(typeof input === 'string' ? input : JSON.stringify(input), file)

export const check = (input: string | object, options: Partial<CheckOptions> = {}) =>
  checkManifests(parse(input), { applier: 'kubectl', skip: [], ...options })

export const checkBytes = async (bytes: Buffer, options: Partial<CheckOptions> = {}) =>
  checkManifests(await readManifests(['-'], Readable.from([bytes])), {
    applier: 'kubectl',
    skip: [],
    ...options,
  })

export const verdicts = (input: string | object, options: Partial<CheckOptions> = {}) =>
  check(input, options).findings.map(({ severity, rule }) => `${severity} ${rule}`)

/** A ConfigMap whose client-side apply stores this many bytes of annotations, as `check` counts them. */
export function configMapOf(annotationBytes: number, metadata: object = {}) {
  const padded = (length: number) => configMap('big', { data: { pad: 'x'.repeat(length) } }, metadata)
  return padded(annotationBytes - (check(padded(0)).objects[0]?.annotationBytes ?? 0))
}

/** A folder of these files, which goes when the test ends. */
export function folderOf(files: Record<string, string | Buffer | object>): string {
  const folder = mkdtempSync(join(tmpdir(), 'shipstep-check-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true })
    const isRaw = typeof content === 'string' || Buffer.isBuffer(content)
    writeFileSync(join(folder, name), isRaw ? content : JSON.stringify(content))
  }
  return folder
}
