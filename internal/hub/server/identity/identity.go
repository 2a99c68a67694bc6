// Package identity gives the hub's controllers a user of their own.
//
// The library's loopback user is unsuitable: it is in system:masters, which makes
// it an operator, and its name can be impersonated. This user is recognized by its
// Go type, which no request header can produce.
package identity

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"net/http"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	authnunion "k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	authzunion "k8s.io/apiserver/pkg/authorization/union"
	genericapiserver "k8s.io/apiserver/pkg/server"
)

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

// token is the controllers' bearer token. Only this process knows it.
var token = rand.Text()

// FromHub reports whether a request carries the controllers' token. Authentication
// removes the header, so later handlers must use IsHub.
func FromHub(r *http.Request) bool {
	return subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) == 1
}

// Install makes the server authenticate and authorize the controllers.
func Install(server *genericapiserver.Config) (err error) {
	authenticate := authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
		if !FromHub(r) {
			return nil, false, nil
		}
		return &authenticator.Response{User: Hub()}, true, nil
	})
	authorize := authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		if IsHub(a.GetUser()) {
			return authorizer.DecisionAllow, "", nil
		}
		return authorizer.DecisionNoOpinion, "", nil
	})

	server.Authentication.Authenticator = authnunion.New(authenticate, server.Authentication.Authenticator)
	server.Authorization.Authorizer, err = authzunion.New(
		authzunion.NamedAuthorizer{AuthorizerName: "controllers", Authorizer: authorize},
		authzunion.NamedAuthorizer{AuthorizerName: "delegated", Authorizer: server.Authorization.Authorizer},
	)
	return err
}
