const FRACTIONS: Record<string, number> = { n: 1e-9, u: 1e-6, m: 1e-3 }

/** The number that a quantity such as `500m` or `2Gi` stands for. NaN for anything else. */
export function amountOf(quantity: unknown): number {
  const [, amount, prefix = '', binary] =
    /^([\d.]+(?:[eE][+-]?\d+)?)(?:([numkKMGTPE])(i)?)?$/.exec(String(quantity)) ?? []
  const power = prefix ? 'KMGTPE'.indexOf(prefix.toUpperCase()) + 1 : 0
  return Number(amount) * (FRACTIONS[prefix] ?? (binary ? 1024 : 1000) ** power)
}
