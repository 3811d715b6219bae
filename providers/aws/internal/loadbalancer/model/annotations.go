package model

// Prefix begins the key of every annotation in the table.
const Prefix = "service.beta.kubernetes.io/aws-load-balancer-"

// key is the name of an annotation without Prefix.
type key string

const (
	keyType                key = "type"
	keyInternal            key = "internal"
	keyScheme              key = "scheme"
	keySubnets             key = "subnets"
	keyTags                key = "additional-resource-tags"
	keyNodeLabels          key = "target-node-labels"
	keyCrossZone           key = "cross-zone-load-balancing-enabled"
	keyLogEnabled          key = "access-log-enabled"
	keyLogBucket           key = "access-log-s3-bucket-name"
	keyLogPrefix           key = "access-log-s3-bucket-prefix"
	keyLogInterval         key = "access-log-emit-interval"
	keyDraining            key = "connection-draining-enabled"
	keyDrainingTimeout     key = "connection-draining-timeout"
	keyIdleTimeout         key = "connection-idle-timeout"
	keyProxyProtocol       key = "proxy-protocol"
	keyCertificate         key = "ssl-cert"
	keyTLSPorts            key = "ssl-ports"
	keyTLSPolicy           key = "ssl-negotiation-policy"
	keyBackendProtocol     key = "backend-protocol"
	keySecurityGroups      key = "security-groups"
	keyExtraSecurityGroups key = "extra-security-groups"
	keyHealthProtocol      key = "healthcheck-protocol"
	keyHealthPort          key = "healthcheck-port"
	keyHealthPath          key = "healthcheck-path"
	keyHealthInterval      key = "healthcheck-interval"
	keyHealthy             key = "healthcheck-healthy-threshold"
	keyUnhealthy           key = "healthcheck-unhealthy-threshold"
	keyHealthTimeout       key = "healthcheck-timeout"
	keyElasticIPs          key = "eip-allocations"
	keyPrivateIPs          key = "private-ipv4-addresses"
	keyGroupAttributes     key = "target-group-attributes"

	// keyPrefixLists is the AWS Load Balancer Controller's. It is not in the table, but
	// it restricts access, so it cannot just be ignored.
	keyPrefixLists key = "security-group-prefix-lists"
)

// Keys that errors outside this package name.
const (
	AnnotationType           = Prefix + string(keyType)
	AnnotationInternal       = Prefix + string(keyInternal)
	AnnotationScheme         = Prefix + string(keyScheme)
	AnnotationSecurityGroups = Prefix + string(keySecurityGroups)
	AnnotationSubnets        = Prefix + string(keySubnets)
	AnnotationElasticIPs     = Prefix + string(keyElasticIPs)
	AnnotationPrivateIPs     = Prefix + string(keyPrivateIPs)
)

// annotation is one row of the reference page, in Markdown. Errors quote its values.
type annotation struct {
	key key
	// only is the kind that reads the annotation, or empty for both.
	only Kind
	// anyCase is true if the value is read in lower case.
	anyCase bool

	values, fallback, meaning string
}

func annotations() []annotation {
	const (
		boolean   = "`true` or `false`"
		pairs     = "`key=value` pairs"
		groups    = "security group IDs"
		threshold = "2 to 10"
		byPolicy  = "[varies](#health-check-defaults)"
	)
	return []annotation{
		{key: keyType, anyCase: true, values: "`nlb`, `classic`, `clb`, `elb`, `external` or `nlb-ip`", fallback: "Classic",
			meaning: "`nlb` selects a Network load balancer. `external` and `nlb-ip` leave the Service to another controller. Any other value selects a Classic one, with a Warning if it is not listed. The kind cannot change later."},
		{key: keyInternal, anyCase: true, values: "any", fallback: "internet-facing",
			meaning: "Every value but the empty one and `false` makes the load balancer internal. The scheme cannot change later."},
		{key: keyScheme, anyCase: true, values: "`internal` or `internet-facing`", fallback: "as `internal` says",
			meaning: "The AWS Load Balancer Controller's key for the same. The load balancer is internal if either key says so."},
		{key: keySubnets, values: "one or more subnet IDs or `Name` tags", fallback: "discovered",
			meaning: "At most one subnet in each zone. A Network load balancer reads it at creation only."},
		{key: keyTags, values: pairs,
			meaning: "Tags for everything that is created. The load balancer itself also gets later additions. No tag is ever removed."},
		{key: keyNodeLabels, values: pairs, fallback: "all Nodes",
			meaning: "Labels that a Node needs, all of them, to be a target. A key without a value matches any value."},
		{key: keyCrossZone, anyCase: true, values: boolean, fallback: "`false`", meaning: "Spreads each zone's traffic over the targets of all zones."},
		{key: keyLogEnabled, anyCase: true, values: boolean, fallback: "`false`", meaning: "Writes access logs to S3."},
		{key: keyLogBucket, values: "the name of an S3 bucket", meaning: "Required while access logs are on."},
		{key: keyLogPrefix, values: "any", meaning: "The path of the access logs in their bucket."},
		{key: keyLogInterval, only: Classic, values: "5 or 60", fallback: "60", meaning: "Minutes between access log files."},
		{key: keyDraining, anyCase: true, only: Classic, values: boolean, fallback: "`false`", meaning: "Lets connections to a removed target finish."},
		{key: keyDrainingTimeout, only: Classic, values: "0 to 3600", fallback: "300", meaning: "Seconds that they may take."},
		{key: keyIdleTimeout, only: Classic, values: "1 to 4000", fallback: "60", meaning: "Seconds until an idle connection is closed."},
		{key: keyProxyProtocol, only: Classic, values: "`*`", fallback: "off", meaning: "Sends a PROXY protocol header to every node port."},
		{key: keyCertificate, values: "the ARN of an ACM or IAM certificate", meaning: "Terminates TLS on the TCP ports that `ssl-ports` selects."},
		{key: keyTLSPorts, values: "port numbers and names, or `*`", fallback: "`*`", meaning: "The ports that get the certificate. An entry that names no port of the Service raises a Warning."},
		{key: keyTLSPolicy, values: "the name of a predefined security policy", fallback: "left as it is", meaning: "The TLS versions and ciphers of those ports."},
		{key: keyBackendProtocol, anyCase: true, values: "`tcp`, `ssl`, `http` or `https`", fallback: "`tcp`", meaning: "What the pods speak. See [Protocols](#protocols)."},
		{key: keySecurityGroups, anyCase: true, values: groups, fallback: "a group of its own",
			meaning: "Groups to attach instead. Their rules are never edited. See [Restricting access](../backends/aws-load-balancers.md#restricting-access)."},
		{key: keyExtraSecurityGroups, anyCase: true, only: Classic, values: groups, meaning: "Groups to attach as well."},
		{key: keyHealthProtocol, values: "`TCP`, `HTTP`, `HTTPS` or, on a Classic load balancer, `SSL`", fallback: byPolicy,
			meaning: "In either case. A change replaces a Network load balancer's target groups."},
		{key: keyHealthPort, anyCase: true, values: "1 to 65535, or `traffic-port`", fallback: byPolicy, meaning: "The port of a Node that is checked."},
		{key: keyHealthPath, values: "a path that begins with `/`", fallback: byPolicy, meaning: "For HTTP and HTTPS checks."},
		{key: keyHealthInterval, values: "5 to 300", fallback: byPolicy, meaning: "Seconds between checks. A change replaces a Network load balancer's target groups."},
		{key: keyHealthy, values: threshold, fallback: byPolicy, meaning: "Passed checks that make a target healthy."},
		{key: keyUnhealthy, values: threshold, fallback: byPolicy, meaning: "Failed checks that make a target unhealthy."},
		{key: keyHealthTimeout, only: Classic, values: "2 to 60, and less than `healthcheck-interval`", fallback: "5", meaning: "Seconds that a check may take."},
		{key: keyElasticIPs, only: Network, values: "one Elastic IP allocation ID for each subnet",
			meaning: "Read at creation only. In the order of `subnets`, or else of the zones' names."},
		{key: keyPrivateIPs, only: Network, values: "one IPv4 address for each subnet", meaning: "Read at creation only, and ordered like `eip-allocations`."},
		{key: keyGroupAttributes, anyCase: true, only: Network, fallback: "left as they are",
			values:  "`" + preserveClientIP + "` and `" + proxyProtocolV2 + "`, each `=true` or `=false`; UDP always preserves the client IP",
			meaning: "Attributes of every target group."},
	}
}
