import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, test } from 'vitest'

const ROOT = join(import.meta.dirname, '..')
const page = readFileSync(join(ROOT, 'docs/architecture.md'), 'utf8')
const filesIn = (folder) =>
  readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' }).filter((file) =>
    file.endsWith('.ts'),
  )
const sources = new Map(filesIn('src').map((file) => [file, readFileSync(join(ROOT, 'src', file), 'utf8')]))

/** Every import within the source, those of types and the dynamic ones included. */
const imports = [...sources].flatMap(([from, text]) =>
  [...text.matchAll(/(?:from |import\()'(\.[^']+)'/g)].map(([, path]) => ({
    from,
    to: join(dirname(from), path),
  })),
)

/** Returns the folder in `parent` that holds a file, or '' for one that is directly in it. */
const childOf = (parent, file) => /^[^/]+\//.exec(file.slice(parent.length))?.[0] ?? ''
const importsWithin = (parent) =>
  imports.filter(({ from, to }) => from.startsWith(parent) && to.startsWith(parent))

/** Returns one cycle among these edges as a path, or undefined if they have none. */
function findCycle(edges) {
  const cleared = new Set()
  const visit = (node, path) => {
    if (path.includes(node)) return [...path.slice(path.indexOf(node)), node]
    if (cleared.has(node)) return undefined
    cleared.add(node)
    return edges
      .filter(({ from }) => from === node)
      .reduce((cycle, { to }) => cycle ?? visit(to, [...path, node]), undefined)
  }
  return edges.reduce((cycle, { from }) => cycle ?? visit(from, []), undefined)
}

describe.each(['', 'plan/'])('the folders of src/%s', (parent) => {
  const layers = [...page.matchAll(new RegExp(`^\\| \`${parent}(\\w+/)\` \\|`, 'gm'))].map(
    ([, folder]) => folder,
  )

  test('are all in the table of docs/architecture.md', () => {
    const folders = [...sources.keys()]
      .filter((file) => file.startsWith(parent))
      .map((file) => childOf(parent, file))
    expect(layers.toSorted()).toEqual([...new Set(folders)].filter(Boolean).sort())
  })

  test('import only from those below them in it', () => {
    // The files that are directly in the parent have the rank -1, and so stand above all its folders.
    const rank = (file) => layers.indexOf(childOf(parent, file))
    expect(importsWithin(parent).filter(({ from, to }) => rank(to) < rank(from))).toEqual([])
  })
})

test('no files import each other in a cycle', () => {
  expect(findCycle(imports)).toBeUndefined()
})

test('no neighbouring folders import each other in a cycle', () => {
  const parents = new Set([...sources.keys()].map((file) => `${dirname(file)}/`))
  const edges = [...parents].flatMap((parent) =>
    importsWithin(parent)
      .map(({ from, to }) => ({ from: parent + childOf(parent, from), to: parent + childOf(parent, to) }))
      .filter(({ from, to }) => from !== to && from !== parent && to !== parent),
  )
  expect(findCycle(edges)).toBeUndefined()
})

test('no two exported types have one name', () => {
  const names = [...sources.values()].flatMap((text) =>
    [...text.matchAll(/^export (?:abstract )?(?:interface|type|class) (\w+)/gm)].map(([, name]) => name),
  )
  expect(names.filter((name, index) => names.indexOf(name) !== index)).toEqual([])
})

test('each test file is in a folder that src/ has too', () => {
  const strays = filesIn('test')
    .filter((file) => file.endsWith('.test.ts') && dirname(file) !== '.')
    .filter((file) => ![...sources.keys()].some((source) => source.startsWith(`${dirname(file)}/`)))
  expect(strays).toEqual([])
})
