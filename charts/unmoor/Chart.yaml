apiVersion: v2
name: unmoor
description: Installs addons on a fleet of Kubernetes clusters through Flux, and takes both away again
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.32.0-0"
