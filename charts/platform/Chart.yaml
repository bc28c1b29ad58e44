apiVersion: v2
name: platform
description: An example platform whose CRD and dashboard outgrow client-side apply in 6.2.0
version: 6.2.0
