// GNU time gives the peak of the largest process, which may be a Helm that shipstep has started.
process.on('exit', () =>
  require('node:fs').writeFileSync(process.env.BENCH_MEMORY_FILE, String(process.resourceUsage().maxRSS)),
)
