// Package identity gives the hub's controllers a user and a client of their own.
//
// The library's loopback user is unsuitable: it is in system:masters, which makes
// it an operator, and its name can be impersonated. This user is recognized by its
// Go type, which no request header can produce.
package identity

import "k8s.io/apiserver/pkg/authentication/user"

// Name is what audit logs and the cluster's admission policies see.
const Name = "system:servicehub:controllers"

type hubUser struct {
	*user.DefaultInfo
}

// Hub returns the controllers' user.
func Hub() user.Info {
	return hubUser{&user.DefaultInfo{Name: Name, Groups: []string{user.AllAuthenticated}}}
}

// IsHub reports whether a request comes from the controllers of this process.
func IsHub(u user.Info) bool {
	_, ok := u.(hubUser)
	return ok
}
