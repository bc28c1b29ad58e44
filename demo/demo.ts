import { once } from 'node:events'
import { symlink } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { parseArgs, styleText } from 'node:util'
import { execa } from 'execa'
import { commandLine } from '../src/command-line.ts'
import { explain } from '../src/errors.ts'
import { CLI, startCluster, type TestCluster } from '../src/sandbox/cluster.ts'
import { findTools } from '../src/sandbox/tools.ts'

const heading = (text: string): void => console.log(`\n${styleText('bold', `== ${text}`)}`)
const prompt = (command: string): void => console.log(styleText('dim', `$ ${command}`))

async function demo(cluster: TestCluster): Promise<void> {
  // The rehearsal uses the binaries that the demo has fetched.
  const run = execa({ env: { ...cluster.env, SHIPSTEP_TEST_BIN: await findTools() }, extendEnv: false })
  const render = async (version: string): Promise<string> =>
    (await run`helm template platform charts/platform --namespace=platform --set=version=${version}`).stdout
  const shipstep = async (expectedExitCode: number, ...args: string[]): Promise<void> => {
    prompt(`shipstep ${args.join(' ')}`)
    const { exitCode } = await run(process.execPath, [CLI, ...args], { stdio: 'inherit', reject: false })
    if (exitCode !== expectedExitCode) throw new Error(`shipstep ${args[0]} exited with ${exitCode}`)
  }
  const kubectl = async (args: string[], input?: string): Promise<void> => {
    prompt(`kubectl ${args.join(' ')}`)
    console.log(await cluster.kubectl(args, input))
  }

  heading('Platform 6.1.0 goes in by kubectl apply, and somebody adds a hotfix to its dashboard')
  const hotfixed = (await render('6.1.0')).replace('  pipelines.json:', '  hotfix: keep me\n$&')
  await cluster.kubectl(['create', 'namespace', 'platform'])
  await kubectl(['apply', '-f', '-'], hotfixed)

  heading('6.2.0 is larger, and cannot be applied')
  prompt('kubectl apply --dry-run=server -f -')
  const attempt = await run({
    input: await render('6.2.0'),
    reject: false,
  })`kubectl apply --dry-run=server -f -`
  const refusals = attempt.stderr.match(
    /\w+(\.[\w.]+)? "[^"]+" is invalid: metadata.annotations: Too long.*/g,
  )
  if (!refusals) throw new Error('6.2.0 should have met Too long')
  console.log(styleText('red', refusals.join('\n')))

  heading('shipstep finds the objects')
  await shipstep(2, 'scan', '-f', 'helmfile.d')
  heading('The plan shows every change, and writes nothing')
  await shipstep(0, 'plan', '--from', '6.1.0')
  heading('The rehearsal runs the upgrade on a copy of the cluster')
  await shipstep(0, 'rehearse', '--from', '6.1.0')
  heading('The upgrade')
  await shipstep(0, 'up', '--from', '6.1.0')
  heading('The result')
  await shipstep(0, 'status')
  console.log()
  const columns =
    'NAME:.metadata.name,VERSION:.data.version,HOTFIX:.data.hotfix,MANAGERS:.metadata.managedFields[*].manager'
  await kubectl(['get', 'configmaps', '-n', 'platform', '-o', `custom-columns=${columns}`])
}

async function stayUp({ kubeconfig }: TestCluster): Promise<void> {
  const [folder, tools] = [dirname(kubeconfig), await findTools()]
  await symlink(CLI, join(folder, 'shipstep'))
  const variables = [`KUBECONFIG=${kubeconfig}`, `SHIPSTEP_TEST_BIN=${tools}`, `PATH=${folder}:${tools}`]
  heading('The cluster stays up until Ctrl-C. To use it, paste this line into another terminal:')
  console.log(`${commandLine(['export', ...variables])}:"$PATH"`)
  await Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')])
}

// Exiting, rather than dying of the signal, lets the cluster's folder be removed.
process.on('SIGINT', () => process.exit(130)).on('SIGTERM', () => process.exit(143))

try {
  const options = { keep: { type: 'boolean' }, empty: { type: 'boolean' } } as const
  const { keep, empty } = parseArgs({ options }).values
  heading('Starting a throwaway etcd and kube-apiserver on loopback')
  const cluster = await startCluster({ controllers: keep || empty })
  try {
    if (!empty) await demo(cluster)
    if (keep || empty) await stayUp(cluster)
    else console.log('\nTo keep the cluster and play with it: npm run demo -- --keep')
  } finally {
    await cluster.stop()
  }
} catch (error) {
  console.error(`The demo failed: ${explain(error)}`)
  process.exitCode = 1
}
