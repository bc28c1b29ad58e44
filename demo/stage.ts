import { styleText } from 'node:util'
import { execa } from 'execa'
import { CLI, type TestCluster } from '../src/commands/sandbox/cluster.ts'

export const heading = (text: string): void => console.log(`\n${styleText('bold', `== ${text}`)}`)
export const prompt = (command: string): void => console.log(styleText('dim', `$ ${command}`))

/** Runs commands in one folder against the demo's cluster. */
export interface Stage {
  folder: string
  /** Shows the command and its output, and fails on any other exit code. */
  show(command: string, exitCode?: number, input?: string): Promise<void>
  quietly(command: string, exitCode?: number, input?: string): Promise<{ stdout: string; stderr: string }>
}

export function stageIn(folder: string, env: TestCluster['env']): Stage {
  const run = execa({ cwd: folder, env, extendEnv: false, reject: false })
  const wordsOf = (command: string): [string, string[]] => {
    const [program = '', ...args] = command.split(' ')
    return program === 'shipstep' ? [process.execPath, [CLI, ...args]] : [program, args]
  }
  return {
    folder,
    async show(command, expected = 0, input = '') {
      prompt(command)
      const { exitCode } = await run(...wordsOf(command), { input, stdout: 'inherit', stderr: 'inherit' })
      if (exitCode !== expected) throw new Error(`${command} exited with ${exitCode}`)
    },
    async quietly(command, expected = 0, input = '') {
      const result = await run(...wordsOf(command), { input })
      if (result.exitCode !== expected)
        throw new Error(`${command} exited with ${result.exitCode}: ${result.stderr}`)
      return result
    },
  }
}
