import { type Command, InvalidArgumentError, Option } from 'commander'
import { messageWithHint } from '../../util/errors.ts'
import { parseDuration } from '../../util/units.ts'

/** A command-line flag, with the type of its value. */
export interface Flag<Value> {
  /** Makes commander's options for the flag. It has two if it can be both set and negated. */
  createOptions(): Option[]
  valueIn(command: Command): Value
}

/** Flags by the names under which a command receives their values. `--help` lists them in this order. */
export type FlagSet = Record<string, Flag<unknown>>

export type FlagValues<Flags> = {
  [Name in keyof Flags]: Flags[Name] extends Flag<infer Value> ? Value : never
}

export function flagValues<Flags extends FlagSet>(flags: Flags, command: Command): FlagValues<Flags> {
  const values = Object.entries(flags).map(([name, flag]) => [name, flag.valueIn(command)])
  return Object.fromEntries(values) as FlagValues<Flags>
}

/** Declares a flag. commander's values have no types, so each builder below states the type that its option parses to. */
function flag<Value>(createOption: () => Option): Flag<Value> {
  return {
    createOptions: () => [createOption()],
    valueIn: (command) => command.optsWithGlobals()[createOption().attributeName()] as Value,
  }
}

function configured<Value>(base: Flag<Value>, configure: (option: Option) => Option): Flag<Value> {
  return { ...base, createOptions: () => base.createOptions().map(configure) }
}

/** A flag without a value. One that starts with `--no-` is true unless it is given. */
export function toggle(usage: string, description: string): Flag<boolean> {
  const base = flag<boolean | undefined>(() => new Option(usage, description))
  return { ...base, valueIn: (command) => base.valueIn(command) ?? false }
}

/** The pair `--name` and `--no-name`, whose value is undefined if neither is given. */
export function togglePair(
  name: string,
  { on, off }: { on: string; off: string },
): Flag<boolean | undefined> {
  const base = flag<boolean | undefined>(() => new Option(`--${name}`, on))
  return { ...base, createOptions: () => [...base.createOptions(), new Option(`--no-${name}`, off)] }
}

export function text(usage: string, description: string): Flag<string | undefined> {
  return flag(() => new Option(usage, description))
}

export function repeatable(usage: string, description: string): Flag<string[]> {
  return flag(() =>
    new Option(usage, `${description}; repeatable`)
      .argParser((value: string, earlier: string[]) => [...earlier, value])
      .default([], 'none'),
  )
}

export function choice<const Choice extends string>(
  usage: string,
  description: string,
  choices: Choice[],
): Flag<Choice | undefined> {
  return flag(() => new Option(usage, description).choices(choices))
}

/** A flag whose text goes through `parse`, which throws an InvalidArgumentError for one that it cannot read. */
export function parsed<Value>(
  usage: string,
  description: string,
  parse: (text: string) => Value,
): Flag<Value | undefined> {
  return flag(() => new Option(usage, description).argParser(parse))
}

/** A duration, whose value is in milliseconds. */
export function duration(usage: string, description: string, fallback: string): Flag<number> {
  const parse = (value: string): number => {
    try {
      return parseDuration(value)
    } catch (error) {
      throw new InvalidArgumentError(messageWithHint(error))
    }
  }
  return withDefault(parsed(usage, description, parse), parseDuration(fallback), fallback)
}

/** Gives a flag a default, which `--help` shows as `label` if there is one. */
export function withDefault<Value>(
  base: Flag<Value | undefined>,
  fallback: NoInfer<Value>,
  label?: string,
): Flag<Value> {
  return configured(base, (option) => option.default(fallback, label)) as Flag<Value>
}

export function conflicting<Value>(base: Flag<Value>, others: string[]): Flag<Value> {
  return configured(base, (option) => option.conflicts(others))
}

/** Lists these flags under one heading of `--help`. */
export function group<Flags extends FlagSet>(heading: string, flags: Flags): Flags {
  const grouped = Object.entries(flags).map(([name, base]) => [
    name,
    configured(base, (option) => option.helpGroup(`${heading}:`)),
  ])
  return Object.fromEntries(grouped) as Flags
}
