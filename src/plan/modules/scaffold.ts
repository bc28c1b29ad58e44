import { existsSync } from 'node:fs'
import { mkdir, readdir, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { describeObject } from '../../objects/object.ts'
import { ShipstepError } from '../../util/errors.ts'
import type { Finding, RemedyOffer } from '../model/finding.ts'
import { quoted, remedySource } from '../rules/wording.ts'
import { fileNameOf, versionOfFile } from './versions.ts'

/** Fails if the folder has a module of this version, in whatever spelling. */
export async function assertNoSuchModule(folder: string, version: string): Promise<void> {
  const existing =
    existsSync(folder) && (await readdir(folder)).find((name) => versionOfFile(name) === version)
  if (existing)
    throw new ShipstepError(`${join(folder, existing)} already exists`, 'Edit it, or choose another version.')
}

/** Writes a new module, and gives its path. With findings, it holds their remedies. */
export async function scaffold(folder: string, version: string, findings?: Finding[]): Promise<string> {
  await assertNoSuchModule(folder, version)
  const file = join(folder, fileNameOf(version))
  await mkdir(folder, { recursive: true })
  await writeFile(file, findings ? fromFindings(version, findings) : template(version), { flag: 'wx' })
  return file
}

function template(version: string): string {
  return `import { defineUpgrade } from 'shipstep'

export default defineUpgrade({
  version: '${version}',
  description: 'Say what ${version} needs that its charts cannot do',
  // Before the sync. A step that is cut off runs again, so make each one safe to repeat.
  pre: [
    {
      id: 'first-step',
      previewable: true,
      // The findings that this step removes. Any other blocker stops the run before the step starts.
      clears: [],
      run: ({ log, from, to }) => log.info(\`Upgrading from \${from} to \${to}\`),
      // Undoes the step, in a \`shipstep rollback\`.
      undo: () => {},
    },
  ],
  // After the sync.
  post: [],
})
`
}

/** Returns the finding's first remedy, unless a person has to decide on it. */
export function safeOffer({ offers = [] }: Finding): RemedyOffer | undefined {
  return offers[0]?.caution ? undefined : offers[0]
}

function fromFindings(version: string, findings: Finding[]): string {
  const open = findings.filter(
    (finding) => !finding.cover && (finding.severity === 'error' || finding.offers),
  )
  const safe = new Map(
    open.flatMap((finding) => {
      const offer = safeOffer(finding)
      return offer ? [[remedySource(offer.do, finding.object), offer.why] as const] : []
    }),
  )
  const undecided = open.filter((finding) => !safeOffer(finding))
  const remedies = [
    ...[...safe].flatMap(([source, why]) => [comment(why), `${source},`]),
    ...undecided.flatMap(undecidedLines),
  ]
  const steps = undecided.filter(({ rule }) => rule === 'crd-drops-data').flatMap(stepOutline)
  const list = (lines: string[]): string =>
    lines.length > 0 ? `[\n${lines.map((line) => `    ${line}\n`).join('')}  ]` : '[]'
  return `import { defineUpgrade } from 'shipstep'

export default defineUpgrade({
  version: '${version}',
  description: 'The remedies that the plan of ${version} calls for',
  remedies: ${list(remedies)},
  pre: ${list(steps)},
  post: [],
})
`
}

function undecidedLines({
  rule,
  object,
  message,
  fix,
  offers = [],
  isAcceptable,
  severity,
}: Finding): string[] {
  const subject = object ? `${describeObject(object)}: ` : ''
  return [
    comment(
      `TODO [${rule}] ${subject}${message}.${severity === 'error' ? ' This still blocks the upgrade.' : ''}`,
    ),
    ...offers.flatMap((offer) => [
      comment(`${offer.why} ${offer.caution ?? ''}`),
      `// ${remedySource(offer.do, object)},`,
    ]),
    ...(offers.length === 0 && !isAcceptable ? [comment(fix)] : []),
    ...(isAcceptable && severity === 'error'
      ? ['// Or go ahead all the same:', `// ${remedySource('accept', object, rule)},`]
      : []),
  ]
}

function stepOutline({ rule, object }: Finding, index: number): string[] {
  return [
    comment(`TODO Move the values that the new schema of ${object?.name} drops.`),
    '// {',
    `//   id: 'move-values${index > 0 ? `-${index + 1}` : ''}',`,
    `//   clears: [{ rule: '${rule}', name: ${quoted(object?.name ?? '')} }],`,
    '//   async run({ kube }) {},',
    '// },',
  ]
}

/** Formats text as a one-line comment, whatever characters it holds. */
function comment(text: string): string {
  return `// ${text.replace(/[\s\p{Cc}\p{Bidi_Control}]+/gu, ' ').trim()}`
}
