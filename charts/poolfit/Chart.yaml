apiVersion: v2
name: poolfit
description: An admission webhook that sends each pod to the node pool that fits it
type: application
version: 0.4.0
appVersion: 0.4.0
kubeVersion: ">=1.30.0-0"
