import { ShipstepError } from './errors.ts'

const MILLISECONDS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 }
// Node's timers overflow a little above 596 hours.
const LONGEST_DURATION_MS = 500 * 3_600_000

/** Parses a number of bytes, or a Kubernetes quantity such as 200Ki. */
export function parseBytes(size: string | number): number {
  const quantity = String(size).trim()
  if (!/^\d+(\.\d+)?(e\d+)?(k|[MG]|[KMG]i)?$/.test(quantity)) {
    throw new ShipstepError(
      `"${size}" is not a size`,
      'Give bytes (131072) or a Kubernetes quantity (128Ki, 200k).',
    )
  }
  return Math.floor(parseQuantity(quantity))
}

/** A duration as kubectl and Helm take it, such as 90s or 1h30m, in milliseconds. */
export function parseDuration(duration: string): number {
  if (duration === '0') return 0
  const parts = [...String(duration).matchAll(/(\d+(?:\.\d+)?)(ms|s|m|h)/gy)]
  const total = parts.reduce(
    (sum, [, amount, unit = '']) => sum + Number(amount) * (MILLISECONDS[unit] ?? 0),
    0,
  )
  if (!duration || parts.map(([part]) => part).join('') !== duration || total > LONGEST_DURATION_MS) {
    throw new ShipstepError(
      `"${duration}" is not a duration`,
      'Give one with its unit, up to 500h: 90s, 10m, 1h30m.',
    )
  }
  return total
}

export function formatDuration(milliseconds: number): string {
  const seconds = Math.round(Math.max(0, milliseconds) / 100) / 10
  if (seconds < 120) return `${seconds}s`
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)}m`
  return seconds < 48 * 3600 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`
}

const FRACTIONS: Record<string, number> = { n: 1e-9, u: 1e-6, m: 1e-3 }

/** Parses a Kubernetes quantity such as `500m` or `2Gi`. Anything else gives NaN. */
export function parseQuantity(quantity: unknown): number {
  const [, amount, prefix = '', binary] =
    /^([\d.]+(?:[eE][+-]?\d+)?)(?:([numkKMGTPE])(i)?)?$/.exec(String(quantity)) ?? []
  const power = prefix ? 'KMGTPE'.indexOf(prefix.toUpperCase()) + 1 : 0
  return Number(amount) * (FRACTIONS[prefix] ?? (binary ? 1024 : 1000) ** power)
}
