import type { CoreV1Event } from '@kubernetes/client-node'
import { type ObjectEvent, type Observation, timeOf } from './health.ts'

// The reasons for which the kubelet and the scheduler use only their own words. Any other message may quote output.
const OWN_WORDS =
  /^(Failed(Scheduling|Mount|AttachVolume|MapVolume|CreatePodSandBox|ToRetrieveImagePullSecret|Validation)?|BackOff|Evicted|OutOf.+|NetworkNotReady|InspectFailed|InvalidImageName|ErrImage\w+|ImagePullBackOff|ImageInspectError|RegistryUnavailable|(Create|Run)Container(Config)?Error)$/
const FAILED_PROBE =
  /^(Liveness|Readiness|Startup) probe |^(?:Init )?container \S+ failed (liveness|startup) probe/i
// A failed probe's message may go on with a command's output or a server's reply, so only these phrases are kept.
const PROBE_OUTCOME =
  /^\w+ probe failed: (?:HTTP probe failed with (statuscode: \d{3})|(?:Get "|dial tcp ).*?(connection refused|connection reset|no route to host|i\/o timeout|context deadline exceeded|HTTP response to HTTPS client)|(command timed out))/

export function toObjectEvent(event: CoreV1Event): ObjectEvent {
  const { involvedObject, reason = '', message = '', series, lastTimestamp, eventTime, metadata } = event
  const { uid = '', name = '', kind, fieldPath = '' } = involvedObject
  const probe = /^(Unhealthy|Killing)$/.test(reason) ? firstGroup(FAILED_PROBE, message) : undefined
  return {
    uid,
    name,
    container: firstGroup(/\{(.+)\}/, fieldPath),
    reason,
    message: probe
      ? firstGroup(PROBE_OUTCOME, message)
      : kind === 'Pod'
        ? ownWords(reason, message)
        : message,
    time: timeOf(series?.lastObservedTime ?? lastTimestamp ?? eventTime ?? metadata.creationTimestamp),
    probe: probe?.toLowerCase(),
  }
}

/** Returns the kubelet's message for this reason, unless it may quote what a container or one of its hooks wrote. */
export function ownWords(reason: string, message: string | undefined): string | undefined {
  return message && OWN_WORDS.test(reason) ? withoutOutput(message) : undefined
}

/** Cuts a message off where it goes on to quote a program. */
export function withoutOutput(message: string): string {
  return message.replace(
    /\b(stdout|stderr|output|logs?|termination message|container failed with|probe failed|exit code \d+\)?): .*/is,
    '$1: (withheld)',
  )
}

export function eventsAbout({ events = [] }: Pick<Observation, 'events'>, uid: string): ObjectEvent[] {
  return events.filter((it) => it.uid === uid)
}

/** Describes the Event that says most about an object, or about one container of a Pod. */
export function warningLines(observation: Observation, uid: string, container?: string): string[] {
  const events = eventsAbout(observation, uid).filter(
    (it) => !container || !it.container || it.container === container,
  )
  const fatalProbe = events.findLast(({ reason }) => reason === 'Killing')?.probe
  // A back-off only says that something else has failed.
  const event =
    events.findLast(({ probe, reason }) => fatalProbe && probe === fatalProbe && reason !== 'Killing') ??
    events.findLast(
      ({ reason, message }) => reason !== 'BackOff' && !message?.startsWith('Error: ImagePullB'),
    )
  if (!event) return []
  const { probe, reason, message } = event
  const lead = probe
    ? `Its ${probe} probe has failed${probe === fatalProbe ? ', so the kubelet has stopped it' : ''}`
    : `Newest warning: ${reason}`
  return [message ? `${lead}: ${message}` : lead]
}

function firstGroup(pattern: RegExp, text: string): string | undefined {
  return pattern.exec(text)?.slice(1).find(Boolean)
}
