apiVersion: v2
name: servicehub
description: An aggregated API server that places managed PostgreSQL on tenant clusters
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.31.0-0"
