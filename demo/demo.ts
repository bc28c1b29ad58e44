import { once } from 'node:events'
import { cp, readFile, symlink, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { parseArgs, styleText } from 'node:util'
import { CLI, startCluster, type TestCluster } from '../src/commands/sandbox/cluster.ts'
import { findTools } from '../src/commands/sandbox/tools.ts'
import { messageWithHint } from '../src/util/errors.ts'
import { shellCommand } from '../src/util/text.ts'
import { heading, prompt, type Stage, stageIn } from './stage.ts'

async function everyday({ folder, show, quietly }: Stage): Promise<void> {
  const edit = async (file: string, from: string, to: string): Promise<void> => {
    prompt(`# in ${file}, "${from}" becomes "${to}"`)
    await writeFile(join(folder, file), (await readFile(join(folder, file), 'utf8')).replace(from, to))
  }
  heading('A shop runs, deployed by plain helmfile, and has one order')
  await cp('docs/tutorial', folder, { recursive: true })
  await quietly('helmfile sync')
  await show('kubectl apply -f orders.yaml')

  heading('The everyday loop: plan, and apply')
  await edit('values.yaml', 'replicas: 1', 'replicas: 2')
  await show('shipstep plan')
  await show('shipstep apply --settle 2s')

  heading('A rollout whose Pods crash is rolled back')
  await edit('values.yaml', 'tag: null', 'tag: broken')
  await show('shipstep apply --rollback-on-failure --settle 2s --verify-timeout 10s', 1)

  heading('A new chart would delete the orders, and is stopped')
  await edit('values.yaml', 'tag: broken', 'tag: null')
  await edit('helmfile.yaml', 'shop-1.0.0', 'shop-2.0.0')
  await show('shipstep apply', 1)
  await show('kubectl get orders -n shop')
}

async function versioned({ show, quietly }: Stage): Promise<void> {
  const render = async (version: string): Promise<string> =>
    (await quietly(`helm template platform charts/platform --namespace=platform --set=version=${version}`))
      .stdout

  heading('Another platform went in by kubectl apply, and somebody has added a hotfix to its dashboard')
  await quietly('kubectl create namespace platform')
  await show(
    'kubectl apply -f -',
    0,
    (await render('6.1.0')).replace('  pipelines.json:', '  hotfix: keep me\n$&'),
  )

  heading('Its next version is larger, and cannot be applied')
  prompt('kubectl apply --dry-run=server -f -')
  const { stderr } = await quietly('kubectl apply --dry-run=server -f -', 1, await render('6.2.0'))
  const refusals = stderr.match(/\w+(\.[\w.]+)? "[^"]+" is invalid: metadata.annotations: Too long.*/g)
  if (!refusals) throw new Error('6.2.0 should have met Too long')
  console.log(styleText('red', refusals.join('\n')))

  heading('The module upgrades/v6_2_0.ts repairs that, and the hotfix stays')
  await show('shipstep up --from 6.1.0 --settle 2s')
  const columns =
    'NAME:.metadata.name,VERSION:.data.version,HOTFIX:.data.hotfix,MANAGERS:.metadata.managedFields[*].manager'
  await show(`kubectl get configmaps -n platform -o custom-columns=${columns}`)
}

async function stayUp({ kubeconfig }: TestCluster): Promise<void> {
  const [folder, tools] = [dirname(kubeconfig), await findTools()]
  await symlink(CLI, join(folder, 'shipstep'))
  const variables = [`KUBECONFIG=${kubeconfig}`, `SHIPSTEP_TEST_BIN=${tools}`, `PATH=${folder}:${tools}`]
  heading('The cluster stays up until Ctrl-C. To use it, paste this line into another terminal:')
  console.log(`${shellCommand(['export', ...variables])}:"$PATH"`)
  await Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')])
}

// Exiting, rather than dying of the signal, lets the cluster's folder be removed.
process.on('SIGINT', () => process.exit(130)).on('SIGTERM', () => process.exit(143))

try {
  const options = { keep: { type: 'boolean' }, empty: { type: 'boolean' } } as const
  const { keep, empty } = parseArgs({ options }).values
  heading('Starting a throwaway control plane on loopback, with a stand-in for the kubelet')
  const cluster = await startCluster({ controllers: true })
  try {
    await cluster.failPods('shop:broken')
    if (!empty) {
      await everyday(stageIn(join(dirname(cluster.kubeconfig), 'shop'), cluster.env))
      await versioned(stageIn('.', cluster.env))
    }
    if (keep || empty) await stayUp(cluster)
    else console.log('\nTo keep the cluster and play with it: npm run demo -- --keep')
  } finally {
    await cluster.stop()
  }
} catch (error) {
  console.error(`The demo failed: ${messageWithHint(error)}`)
  process.exitCode = 1
}
