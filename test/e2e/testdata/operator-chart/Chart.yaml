apiVersion: v2
name: cloudnative-pg
description: Installs a release manifest of CloudNativePG. It takes a few values of the upstream chart, under the same names.
version: 0.0.0
