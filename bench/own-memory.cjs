const { appendFileSync, readFileSync } = require('node:fs')

// GNU time gives the peak of the largest process, which may be a Helm. getrusage gives at least that of the parent,
// which for a wrapper is helmfile. So each Node notes its own here.
process.on('exit', () => {
  const [, kibibytes] = /^VmHWM:\s*(\d+)/m.exec(readFileSync('/proc/self/status', 'utf8'))
  appendFileSync(process.env.BENCH_MEMORY_FILE, `${kibibytes} ${process.argv[1]}\n`)
})
