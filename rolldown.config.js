import { readdirSync } from 'node:fs'
import { defineConfig } from 'rolldown'
import license from 'rollup-plugin-license'

// Node spends about a second on finding and loading the 700 files that an `up` would otherwise import.
export default defineConfig({
  input: {
    index: 'src/index.ts',
    testing: 'src/testing.ts',
    'cli/main': 'src/cli/main.ts',
    'helm/wrapper/client': 'src/clients/helm/wrapper/client.ts',
    watchdog: 'src/util/watchdog/main.ts',
    'sandbox-keeper': 'src/commands/sandbox/keeper.ts',
    ...Object.fromEntries(
      readdirSync('upgrades').map((name) => [`upgrades/${name.replace(/\.ts$/, '')}`, `upgrades/${name}`]),
    ),
  },
  platform: 'node',
  // jiti reads its own files as it runs, and few runs need the others.
  external: ['jiti', '@kubernetes/client-node', 'https-proxy-agent', 'socks-proxy-agent'],
  plugins: [license({ thirdParty: { output: 'dist/THIRD-PARTY-NOTICES.txt', multipleVersions: true } })],
  output: { dir: 'dist', cleanDir: true, chunkFileNames: 'chunks/[name]-[hash].js' },
})
