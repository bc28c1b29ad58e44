import type { Command, Option } from 'commander'
import { errorMessage, ShipstepError } from '../../util/errors.ts'

const CHOOSES_CLUSTER = ['context', 'kubeconfig', 'argocd-context']

/**
 * Gives each flag that is not on the command line the value of its variable: SHIPSTEP_DRY_RUN for --dry-run.
 * Commander's own support would read SHIPSTEP_FORCE_CONFLICTS=false as true.
 */
export function applyEnvironment(command: Command, env: NodeJS.ProcessEnv): void {
  for (const option of command.options) {
    const key = option.attributeName()
    // An unset shell variable in `--context "$CONTEXT"` must not come to mean the current context.
    if ([command.getOptionValue(key)].flat().includes(''))
      throw new ShipstepError(`${option.long} is empty`, 'Give it a value, or leave it out.')
    if (command.getOptionValueSource(key) === 'cli' || !hasVariable(command, option)) continue
    const value = valueInEnvironment(option, env)
    // SHIPSTEP_NO_VERIFY=false does not ask for a verification.
    if (value !== undefined && (!option.negate || value === false))
      command.setOptionValueWithSource(key, value, 'env')
  }
}

function valueInEnvironment(option: Option, env: NodeJS.ProcessEnv): unknown {
  const variable = `SHIPSTEP_${option.name().toUpperCase().replaceAll('-', '_')}`
  const text = env[variable]?.trim()
  if (text === '' && CHOOSES_CLUSTER.includes(option.name()))
    throw new ShipstepError(`${variable} is empty`, 'Give it a value, or unset it.')
  try {
    return text ? parse(option, text) : undefined
  } catch (error) {
    throw new ShipstepError(`${variable} cannot be "${text}"`, errorMessage(error))
  }
}

/**
 * Whether an option reads a variable. SHIPSTEP_APPLICATION belongs to `check`, and must not make `plan` ignore the
 * helmfile.
 */
function hasVariable(command: Command, { long }: Option): boolean {
  return long !== '--version' && !(long === '--application' && command.name() === 'plan')
}

function parse(option: Option, text: string): unknown {
  if (Array.isArray(option.defaultValue)) return text.split(/\s+/)
  if (option.required) return option.parseArg ? option.parseArg(text, undefined) : text
  if (!/^(true|false|1|0)$/i.test(text)) throw new Error('Give true or false.')
  return /^(true|1)$/i.test(text) !== option.negate
}
