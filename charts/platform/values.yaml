# The chart renders both versions, so that the demo and the tests can start from the older one.
version: 6.2.0

sizes:
  6.1.0: { stages: 620, panels: 560 }
  6.2.0: { stages: 940, panels: 900 }
