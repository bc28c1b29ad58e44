import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { checkManifests, exitCodeOf } from '../../../src/commands/check/manifests.ts'
import { annotationBytes, LAST_APPLIED } from '../../../src/objects/object.ts'
import { corpus, corpusFile, hasCorpus } from '../../support/corpus.ts'
import { checkBytes, parse } from './support.ts'

interface Vector {
  name: string
  input_base64: string
  args: string[]
  /** What kubectl answered: its exit code, and each object's last-applied annotation. */
  client: { rc: number; annotations: string[] }
}

const read = (name: string) => readFileSync(join(corpus, name), 'utf8')
const rows = (hasCorpus ? read('TRUTH.tsv').trimEnd().split('\n').slice(1) : []).map((row) => row.split('\t'))
const vectors: Vector[] = hasCorpus ? JSON.parse(read('kubectl-vectors.json')) : []

// docs/ci-checks.md lists both kinds of difference.
const ONLY_KUBECTL_READS = ['escape-squote', 'nonstring-keys', 'flow-colon', 'dots']
const ONLY_KUBECTL_REFUSES = ['raw-2028-block', 'raw-2028-plain', 'list-key', 'uint-key']

describe.skipIf(!hasCorpus)('real manifests', () => {
  test.each([...new Set(rows.map(([file = '']) => file))])(
    '%s has the sizes that kubectl gave, fails where it failed, and is clean server-side',
    (file) => {
      const truth = rows.filter(([name]) => name === file)
      const input = parse(corpusFile(file))
      const { objects, findings, problems } = checkManifests(input, { applier: 'kubectl', skip: [] })
      expect(problems).toEqual([])
      expect(
        objects.map((it) => [
          it.kind,
          it.namespace,
          it.name,
          `${it.annotationBytes}`,
          it.fits ? 'yes' : 'no',
        ]),
      ).toEqual(truth.map((row) => row.slice(1, 6)))
      expect(findings.filter(({ severity }) => severity === 'error').map(({ name }) => name)).toEqual(
        truth.filter((row) => row[5] === 'no').map((row) => row[3]),
      )
      expect(checkManifests(input, { applier: 'kubectl-ssa', skip: [] }).findings).toEqual([])
    },
  )
})

describe.skipIf(!hasCorpus)("kubectl's answers to awkward input", () => {
  test.each(vectors)('$name', async ({ name, input_base64, args, client }) => {
    const result = await checkBytes(Buffer.from(input_base64, 'base64'), { namespace: args[1] })
    if (ONLY_KUBECTL_READS.includes(name)) {
      expect(result.problems).toMatchObject([{ line: expect.any(Number) }])
    } else if (client.rc !== 0) {
      expect(exitCodeOf(result, 'error') === 0).toBe(ONLY_KUBECTL_REFUSES.includes(name))
    } else {
      const totals = client.annotations.map((copy) =>
        annotationBytes({ ...JSON.parse(copy).metadata.annotations, [LAST_APPLIED]: copy }),
      )
      expect(result.objects.map((object) => object.annotationBytes)).toEqual(totals)
      expect(result.problems.filter(({ file }) => file !== null)).toEqual([])
    }
  })
})
