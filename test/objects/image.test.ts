import fc from 'fast-check'
import { expect, test } from 'vitest'
import { imageBaseName, imageFaultOf, imageTagOf } from '../../src/objects/image.ts'

const DIGEST = `sha256:${'a'.repeat(64)}`

test.each([
  ['app:', 'tag is empty'],
  ['app:1:2', 'tag is malformed'],
  ['app:1.0+build', 'tag is malformed'],
  ['app:%!s(float64=1.1)', 'tag is malformed'],
  [`app:${'1'.repeat(129)}`, 'tag is malformed'],
  [`app:@${DIGEST}`, 'tag is empty'],
  ['app@', 'digest is empty'],
  ['app@sha256:abc', 'digest is malformed'],
  [':1', 'name is empty'],
  ['/team/app:1', 'name is empty'],
  ['https://registry.example/app', 'name is empty'],
  ['team/App', 'capital letters'],
  ['registry.example/team_/app', 'name is malformed'],
  ['registry.example:port/app', 'name is malformed'],
  [`registry.example/${'a'.repeat(256)}`, 'too long'],
])('%s cannot be parsed', (image, fault) => {
  expect(imageFaultOf(image)).toContain(fault)
})

test('an image that is built from valid parts is valid, and gives those parts back', () => {
  const part = fc.stringMatching(/^[a-z0-9]{1,5}((\.|_|__|--?)[a-z0-9]{1,5})?$/)
  const registry = fc.constantFrom(
    '',
    'localhost/',
    'Registry.example/',
    'registry.example:5000/',
    '[::1]:5000/',
  )
  const tag = fc.option(fc.stringMatching(/^\w[\w.-]{0,9}$/), { nil: undefined })
  fc.assert(
    fc.property(
      registry,
      fc.array(part, { minLength: 1, maxLength: 3 }),
      tag,
      fc.boolean(),
      (host, path, tag, isPinned) => {
        const image = `${host}${path.join('/')}${tag ? `:${tag}` : ''}${isPinned ? `@${DIGEST}` : ''}`
        expect([imageFaultOf(image), imageBaseName(image), imageTagOf(image)]).toEqual([
          undefined,
          path.at(-1),
          tag,
        ])
      },
    ),
  )
})
