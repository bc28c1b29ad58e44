import { defineConfig } from 'vitest/config'

// This file mocks modules, so it needs a worker of its own.
const HISTORIES = 'test/deploy/histories.test.ts'

export default defineConfig({
  test: {
    maxWorkers: 3,
    maxConcurrency: 5,
    // No other test changes a module or the process, so a worker loads the source once.
    isolate: false,
    // Fifteen tests share the CPUs, so one takes many times longer than it would alone.
    testTimeout: 400_000,
    hookTimeout: 180_000,
    projects: [
      {
        extends: true,
        test: {
          name: 'unit',
          include: ['test/**/*.test.ts'],
          exclude: ['test/**/*.e2e.test.ts', HISTORIES],
          setupFiles: ['test/support/seed.ts'],
        },
      },
      {
        extends: true,
        test: {
          name: 'histories',
          include: [HISTORIES],
          setupFiles: ['test/support/seed.ts'],
          isolate: true,
        },
      },
      {
        extends: true,
        test: {
          name: 'e2e',
          include: ['test/**/*.e2e.test.ts', 'docs/examples/*.test.ts'],
          setupFiles: ['test/support/seed.ts'],
          // The API servers, Helm and kubectl otherwise spend a fifth of the suite's CPU on collecting garbage,
          // and a tenth on threads that look for work while every CPU is taken.
          env: { GOGC: '300', GOMAXPROCS: '1' },
          globalSetup: ['test/support/install-tools.ts', 'test/support/shared-cluster.ts'],
        },
      },
    ],
  },
})
