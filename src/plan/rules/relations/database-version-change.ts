import { imageBaseName, imageTagOf } from '../../../objects/image.ts'
import { describeObject, type Manifest } from '../../../objects/object.ts'
import { textAt, textsAt } from '../../../objects/value-at.ts'
import { containersOf, keepsPodsRunning } from '../../../objects/workload.ts'
import { chartHookScripts } from '../future-state/hook-scripts.ts'
import { alters } from './affected.ts'
import { mountsOf } from './mounts.ts'
import { type Link, type Relation, relationRule } from './relation.ts'

type Version = [major: number, minor?: number]

interface Database {
  /** The base names of its images. */
  images: RegExp
  /** Whether this version opens the data that the old one has written. */
  opens(old: Version, next: Version): boolean
}

const isNoOlder: Database['opens'] = ([major, minor = 0], [nextMajor, nextMinor = minor]) =>
  (nextMajor - major || nextMinor - minor) >= 0

const DATABASES: Database[] = [
  { images: /^(postgres(ql)?(-repmgr)?|postgis|pgvector)$/, opens: (old, next) => next[0] === old[0] },
  {
    images: /^(mongo(db)?(-sharded)?|elasticsearch|opensearch)$/,
    opens: (old, next) => isNoOlder(old, next) && next[0] <= old[0] + 1,
  },
  { images: /^(redis|valkey|mysql|mariadb|rabbitmq|cassandra)(-cluster|-galera)?$/, opens: isNoOlder },
]

interface DataUse extends Link {
  image: string
  claim: string
  version: Version
  database: Database
}

/** A database has its data on a claim, in a form that its version opens. */
const opensData: Relation<DataUse> = {
  subjectsOf: (changed) => (keepsPodsRunning(changed.now) && alters(changed, dataUsesOf) ? [changed] : []),
  linksOf: dataUsesOf,
  continues: (old, next) => old.key === next.key && old.database.opens(old.version, next.version),
}

export const databaseVersionChange = relationRule(
  'database-version-change',
  opensData,
  ({ subject, heirs, lost: [first], next }, changeSet) => {
    const fresh = next.find(({ key }) => key === first?.was.key)
    if (!first || !fresh) return undefined
    const { image, claim } = first.was
    const scripts = [
      JSON.stringify(heirs.map(({ last }) => containersOf(last))),
      ...chartHookScripts(changeSet.units),
    ]
    if (scripts.some((it) => /pg_?(auto)?upgrade/i.test(it))) return undefined
    return {
      severity: 'warning',
      message: `${describeObject(subject.id)} goes from ${image} to ${fresh.image}, which may not open the data on its claim ${claim}`,
      fix: 'Pin the old image in the values until the data has been migrated, or back the data up first.',
    }
  },
)

function dataUsesOf(workload: Manifest | undefined): DataUse[] {
  return containersOf(workload).flatMap((container) => {
    const reference = textAt(container, ['image']) ?? ''
    const name = imageBaseName(reference)
    const [tag, major, minor] =
      /^(?:v|pg)?(\d+)(?:\.(\d+))?(?:[-._].*)?$/.exec(imageTagOf(reference) ?? '') ?? []
    const database = DATABASES.find(({ images }) => images.test(name))
    if (!database || !tag) return []
    const volumes = textsAt(container, 'volumeMounts.name')
    const version: Version = [Number(major), minor ? Number(minor) : undefined]
    return mountsOf(workload).flatMap(({ key, volume, claim }) =>
      claim && volumes.includes(volume)
        ? { key: `${key} ${database.images}`, image: `${name}:${tag}`, claim: claim.name, version, database }
        : [],
    )
  })
}
