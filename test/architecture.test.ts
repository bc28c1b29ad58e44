import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import { expect, test } from 'vitest'

const SOURCE = join(import.meta.dirname, '../src')
const page = readFileSync(join(SOURCE, '../docs/architecture.md'), 'utf8')
const layers = [...page.matchAll(/^\| `(\w+)\/` \|/gm)].map(([, folder]) => folder)
const files = readdirSync(SOURCE, { recursive: true, encoding: 'utf8' }).filter((file) =>
  /\/.*\.ts$/.test(file),
)
const folderOf = (file) => (file.includes('/') ? file.split('/')[0] : undefined)

test('docs/architecture.md lists every folder', () => {
  expect(layers.toSorted()).toEqual([...new Set(files.map(folderOf))].sort())
})

test('a folder imports only those below it in that list', () => {
  const upwards = files.flatMap((file) =>
    [...readFileSync(join(SOURCE, file), 'utf8').matchAll(/(?:from |import\()'(\.[^']+)'/g)]
      .map(([, path]) => folderOf(relative(SOURCE, join(SOURCE, dirname(file), path))))
      .filter((folder) => folder && layers.indexOf(folder) < layers.indexOf(folderOf(file)))
      .map((folder) => `${file} imports ${folder}/`),
  )
  expect(upwards).toEqual([])
})
