package vcenter

import (
	"fmt"
	"net"
	"strings"

	"github.com/vmware/govmomi/vim25/soap"
)

// Port returns the port that clients connect to on 127.0.0.1.
func (s *Server) Port() string {
	_, port, _ := net.SplitHostPort(s.Proxy.Addr())
	return port
}

// Thumbprint returns the SHA-256 thumbprint of the server's certificate.
func (s *Server) Thumbprint() string { return soap.ThumbprintSHA256(s.Proxy.Certificate()) }

// Config returns a vsphere.conf in YAML, with zones off. It names the servers
// vc1, vc2 and so on, and holds the password that each expects now.
func Config(servers ...*Server) string {
	var text strings.Builder
	text.WriteString("vcenter:\n")
	for i, s := range servers {
		s.logins.mu.Lock()
		fmt.Fprintf(&text, "  vc%d:\n    server: 127.0.0.1\n    port: %s\n    user: %s\n    password: %q\n    thumbprint: %q\n",
			i+1, s.Port(), User, s.logins.password, s.Thumbprint())
		s.logins.mu.Unlock()
	}
	return text.String()
}

// ConfigWithZones is Config with zones on, so every node's VM needs a Zone.
func ConfigWithZones(servers ...*Server) string {
	return Config(servers...) + fmt.Sprintf("labels:\n  zone: %s\n  region: %s\n", ZoneCategory, RegionCategory)
}
