import { z } from 'zod'

/** Says that a release's chart and values render to just what its newest revision has. */
export const proofSchema = z.object({
  /** As `namespace/name`. */
  release: z.string(),
  /** A digest of all that went into that render. Its key is Helm's record, so it confirms no guess at a secret. */
  seal: z.string(),
  /** Its last render was not what Helm then deployed, so the next plan starts its second render with the first. */
  isRandom: z.boolean().optional(),
  /** The paths that the chart has looked up. */
  reads: z.array(z.string()),
  /** The files in the chart's folder that its `crds/` come from. Absent if only Helm can tell. */
  crdFiles: z.array(z.string()).optional(),
})

export type Proof = z.infer<typeof proofSchema>

const PROOF_BYTES = 4096
const ALL_BYTES = 80 * 1024

/** The newest come first. A release for whose proof there is no room is simply rendered. */
export function withProofs(known: Proof[], more: Proof[]): Proof[] {
  const sizeOf = (proof: Proof): number => JSON.stringify(proof, null, 4).length
  const others = known.filter(({ release }) => !more.some((it) => it.release === release))
  let room = ALL_BYTES
  return [...more, ...others].filter((proof) => {
    if (sizeOf(proof) > PROOF_BYTES) return false
    room -= sizeOf(proof)
    return room >= 0
  })
}
