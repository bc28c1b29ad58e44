import { assessHealth } from '../../src/health/assess.ts'

/** The time of every observation, in seconds after 1970. */
const NOW = 10_000

export const ago = (seconds: number) => new Date((NOW - seconds) * 1000).toISOString()

export const observed = (object, status, surroundings = {}) => ({
  live: { ...object, metadata: { namespace: 'ns', uid: 'u', generation: 2, ...object.metadata }, status },
  now: NOW * 1000,
  workloads: [],
  kubectl: ['kubectl'],
  ...surroundings,
})

export const judged = (...observation) => assessHealth(observed(...observation))

export const pod = (name, status, labels = {}, spec = undefined) => ({
  metadata: { name, namespace: 'ns', uid: name, labels },
  spec,
  status,
})
