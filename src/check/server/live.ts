import pLimit from 'p-limit'
import { readCrdUsage } from '../../changes/crd-usage.ts'
import { fromManifests } from '../../changes/predict.ts'
import { overlaps, pathOf } from '../../fields/field-path.ts'
import { KUBECTL } from '../../fields/managers.ts'
import type { Resource } from '../../kube/resource.ts'
import { isHook } from '../../manifests/shape.ts'
import { definitionIn, isCrd } from '../../objects/crd.ts'
import type { Manifest } from '../../objects/object.ts'
import { kindKeyOf } from '../../objects/object.ts'
import { readChanges } from '../../plan/forecast.ts'
import { targetBetween } from '../../plan/offline.ts'
import { applyRules } from '../../rules/catalogue.ts'
import { changeSetOf } from '../../rules/change-set.ts'
import { crdDropsData } from '../../rules/changes/crd-drops-data.ts'
import { crdInvalidatesObjects } from '../../rules/changes/crd-invalidates-objects.ts'
import type { Finding } from '../../rules/finding.ts'
import type { Subject } from '../../rules/manifest/support/subject.ts'
import { ruleContextOf } from '../../rules/rule.ts'
import type { Session } from '../../session/session.ts'
import { DEFAULT_CONCURRENCY } from '../../session/session.ts'
import { asBundle } from '../against.ts'

import { dryRun, judged, unjudged } from './verdict.ts'

/** What the real cluster says to each object, and what a new CRD would do to its objects. It writes nothing. */
export async function liveFindings(session: Session, subjects: Subject[]): Promise<Finding[]> {
  const { kube } = session
  const discovery = await kube.discover()
  const target = targetBetween(discovery, [], [asBundle(subjects.filter(({ id }) => isCrd(id)))])
  const limit = pLimit(DEFAULT_CONCURRENCY)
  const paired = await readChanges(session, target)
  const crds = await limit.map(paired, async (change) => ({
    ...fromManifests(change, ''),
    usage: await readCrdUsage(kube, change, paired),
  }))
  const redefined = crds
    .filter(({ fields }) => fields.some(({ path }) => overlaps(path, pathOf('spec', 'versions'))))
    .flatMap(({ desired }) => definitionIn(desired?.manifest) ?? [])
    .map(kindKeyOf)
  const send = (subject: Subject, resource: Resource, manifest: Manifest): Promise<unknown> => {
    // Only `kubectl apply --server-side` stops at a conflict.
    const force = subject.delivery.applier !== 'kubectl-ssa'
    return dryRun(kube, resource, manifest, subject, { manager: KUBECTL, force })
  }
  const verdicts = await limit.map(
    subjects.filter(({ manifest }) => !isHook(manifest.metadata)),
    (subject) =>
      redefined.includes(kindKeyOf(subject.id))
        ? [unjudged(subject, 'Its CRD arrives or changes with it', 'Add --sandbox to have it judged.')]
        : judged(subject, discovery, 'live', send),
  )
  const context = ruleContextOf(session)
  return [
    ...verdicts.flat(),
    ...applyRules([crdDropsData, crdInvalidatesObjects], changeSetOf(target, crds), context),
  ]
}
