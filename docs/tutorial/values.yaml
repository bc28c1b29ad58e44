replicas: 1
# The image's tag. The default is the chart's version.
tag: null
