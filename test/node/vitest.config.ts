import { defineConfig } from 'vitest/config'

export default defineConfig({
  test: {
    include: ['test/node/*.node.ts'],
    // Each file boots a machine of its own, and a starved kubelet reports late.
    fileParallelism: false,
    maxConcurrency: Number(process.env.JOBS ?? 6),
    reporters: ['verbose'],
    testTimeout: 1_800_000,
    hookTimeout: 1_200_000,
  },
})
