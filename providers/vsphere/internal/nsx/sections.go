package nsx

// Sections are those of vsphere.conf that concern NSX.
type Sections struct {
	NSXT              nsxtSection         `yaml:"nsxt" gcfg:"NSXT"`
	Route             routeSection        `yaml:"route" gcfg:"Route"`
	LoadBalancer      loadBalancerSection `yaml:"loadBalancer" gcfg:"LoadBalancer"`
	LoadBalancerClass map[string]class    `yaml:"loadBalancerClass" gcfg:"LoadBalancerClass"`
}

type nsxtSection struct {
	Host               string `yaml:"host" gcfg:"host"`
	User               string `yaml:"user" gcfg:"user"`
	Password           string `yaml:"password" gcfg:"password"`
	Insecure           bool   `yaml:"insecureFlag" gcfg:"insecure-flag"`
	RemoteAuth         bool   `yaml:"remoteAuth" gcfg:"remote-auth"`
	SecretName         string `yaml:"secretName" gcfg:"secret-name"`
	SecretNamespace    string `yaml:"secretNamespace" gcfg:"secret-namespace"`
	VMCAccessToken     string `yaml:"vmcAccessToken" gcfg:"vmc-access-token"`
	VMCAuthHost        string `yaml:"vmcAuthHost" gcfg:"vmc-auth-host"`
	ClientAuthCertFile string `yaml:"clientAuthCertFile" gcfg:"client-auth-cert-file"`
	ClientAuthKeyFile  string `yaml:"clientAuthKeyFile" gcfg:"client-auth-key-file"`
	CAFile             string `yaml:"caFile" gcfg:"ca-file"`
}

type routeSection struct {
	RouterPath string `yaml:"routerPath" gcfg:"router-path"`
}

type loadBalancerSection struct {
	class
	Size             string            `yaml:"size" gcfg:"size"`
	ServiceID        string            `yaml:"lbServiceId" gcfg:"lb-service-id"`
	Tier1GatewayPath string            `yaml:"tier1GatewayPath" gcfg:"tier1-gateway-path"`
	SNATDisabled     bool              `yaml:"snatDisabled" gcfg:"snat-disabled"`
	Tags             map[string]string `yaml:"tags" gcfg:"-"`
	TagsJSON         string            `yaml:"-" gcfg:"tags"`
}

// class says where a Service's address and profiles come from. An ID or a path beats a name.
type class struct {
	IPPoolName        string `yaml:"ipPoolName" gcfg:"ip-pool-name"`
	IPPoolID          string `yaml:"ipPoolId" gcfg:"ip-pool-id"`
	TCPAppProfileName string `yaml:"tcpAppProfileName" gcfg:"tcp-app-profile-name"`
	TCPAppProfilePath string `yaml:"tcpAppProfilePath" gcfg:"tcp-app-profile-path"`
	UDPAppProfileName string `yaml:"udpAppProfileName" gcfg:"udp-app-profile-name"`
	UDPAppProfilePath string `yaml:"udpAppProfilePath" gcfg:"udp-app-profile-path"`
}

func (c class) inherit(from class) class {
	if c.IPPoolName+c.IPPoolID == "" {
		c.IPPoolName, c.IPPoolID = from.IPPoolName, from.IPPoolID
	}
	if c.TCPAppProfileName+c.TCPAppProfilePath == "" {
		c.TCPAppProfileName, c.TCPAppProfilePath = from.TCPAppProfileName, from.TCPAppProfilePath
	}
	if c.UDPAppProfileName+c.UDPAppProfilePath == "" {
		c.UDPAppProfileName, c.UDPAppProfilePath = from.UDPAppProfileName, from.UDPAppProfilePath
	}
	return c
}
