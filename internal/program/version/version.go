// Package version names the software release that a program was built from.
package version

// Version is a semantic version. The runner reports it, and the hub compares
// that with the minimum in a family bundle.
const Version = "0.2.0"
