apiVersion: v2
name: shipstep
description: Runs shipstep's upgrade modules in the cluster, as a Job or as Helm or Argo CD hooks
version: 0.1.0
kubeVersion: ">=1.27.0-0"
