# Required. Build it from the Dockerfile, and push it where the cluster can pull it.
image: ""
imagePullSecrets: []

# false: the Job runs the steps alone, and something else deploys the platform.
# true: it runs the whole `up --or-sync`. Build the image from the target `sync`, with your helmfile in /platform.
sync: false
# A sync creates whatever the charts hold, roles included, so it takes a wide role: mostly cluster-admin. Whoever may
# start a Pod in this namespace then has that role too. That is your choice, so none is bound until you name one here.
clusterRole: ""
# With `sync`, where a release goes that names no namespace. Give that of the kubeconfig that has deployed it so far.
defaultNamespace: default

# job: one Job that runs the pre and post steps.
# helm-hooks: a Job before the release's install or upgrade, and one after it.
# argocd-hooks: a PreSync Job and a PostSync Job.
mode: job

# The deployed version, for a cluster that has no ledger yet. With `sync` and no modules, leave it out.
from: ""
# The target. The default is the newest module.
to: ""
# More flags for `shipstep up`.
args: []
# For the container, such as the variables that a helmfile reads.
env: []
envFrom: []

# Your own modules and their helpers, by file name. They take the place of those in the image.
modules: {}
# Or the name of a ConfigMap that holds them.
modulesConfigMap: ""

# Where the ledger, the lock and the backups are. It must exist, and the Job may list its Secrets.
# The default is the release's namespace.
stateNamespace: ""

# Required for argocd-hooks: the Application that holds this chart, which a hook must not wait for.
ownApplication: ""

# What the modules need in the whole cluster. These are what v6_2_0 needs.
clusterRules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, patch]
  - apiGroups: [argoproj.io]
    resources: [applications]
    verbs: [list]
# Added to those.
extraClusterRules: []

# With --rollback-on-failure in `args`, set 0, or each retry deploys the broken change again.
backoffLimit: 2
# With `sync`, each Helm needs memory too. Raise the limit for large charts.
resources:
  requests: { cpu: 100m, memory: 256Mi }
  limits: { memory: 1Gi }
nodeSelector: {}
tolerations: []
