package app

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	stockoptions "k8s.io/cloud-provider/options"
	controllerapp "k8s.io/controller-manager/app"
	controllerhealthz "k8s.io/controller-manager/pkg/healthz"
)

// serve offers /healthz and /readyz to anyone, and /metrics to those whom the
// API server authorises. /healthz does not depend on any cloud, because a restart
// would not fix a cloud's outage.
func serve(stock *stockoptions.CloudControllerManagerOptions, ready func() error) (stop func(), err error) {
	if stock.SecureServing.BindPort == 0 {
		return func() {}, nil
	}
	if err := stock.SecureServing.MaybeDefaultWithSelfSignedCerts("localhost", nil, []net.IP{net.IPv4(127, 0, 0, 1)}); err != nil {
		return nil, fmt.Errorf("creating a serving certificate: %w", err)
	}
	var (
		serving        *server.SecureServingInfo
		authentication server.AuthenticationInfo
		authorization  server.AuthorizationInfo
	)
	if err := stock.SecureServing.SecureServingOptions.ApplyTo(&serving); err != nil {
		return nil, fmt.Errorf("opening --secure-port: %w", err)
	}
	if err := stock.Authentication.ApplyTo(&authentication, serving, nil); err != nil {
		return nil, fmt.Errorf("setting up authentication: %w", err)
	}
	if err := stock.Authorization.ApplyTo(&authorization); err != nil {
		return nil, fmt.Errorf("setting up authorization: %w", err)
	}

	mux := controllerapp.NewBaseHandler(stock.Generic.Debugging.DebuggingConfiguration, controllerhealthz.NewMutableHealthzHandler())
	healthz.InstallLivezHandler(mux)
	healthz.InstallReadyzHandler(mux, healthz.NamedCheck("shards", func(*http.Request) error { return ready() }))

	stopping := make(chan struct{})
	stopped, _, err := serving.Serve(controllerapp.BuildHandlerChain(mux, &authorization, &authentication), time.Second, stopping)
	if err != nil {
		return nil, fmt.Errorf("serving on --secure-port: %w", err)
	}
	return func() {
		close(stopping)
		<-stopped
	}, nil
}
