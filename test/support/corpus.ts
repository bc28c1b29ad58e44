import { existsSync, readFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { gunzipSync } from 'node:zlib'

/** Third-party manifests, which are not part of the project. Tests that need them skip without them. */
export const corpus =
  process.env.SHIPSTEP_TEST_CORPUS ?? resolve(import.meta.dirname, '../../../shared/corpus')
export const hasCorpus = existsSync(corpus)

export const corpusFile = (name: string) => gunzipSync(readFileSync(join(corpus, name))).toString()
