// Package shapes lists the providerIDs that real clusters contain.
package shapes

// Form says what a providerID stands for.
type Form int

const (
	// Machine is a well-formed ID of a machine.
	Machine Form = iota
	// Virtual has its platform's scheme, but no machine stands behind it.
	Virtual
	// Broken names nothing on any platform.
	Broken
)

// Shape is one way to write a providerID.
type Shape struct {
	// Name is unique, and valid as the name of a Node.
	Name string

	// Scheme is that of the platform, even where ProviderID is bare. It is empty
	// if the platform has none or cannot be told.
	Scheme string

	ProviderID string
	Form       Form
}

// All returns every shape. No test's cloud has these machines, and the AWS zone
// is in eu-north-1.
func All() []Shape {
	const (
		uuid = "7f3c9a52-1be4-4d68-9c07-5a2e8d41f6b3"
		ocid = "ocid1.instance.oc1.eu-frankfurt-1.antheljtq4kz7hycx2m5vbn6wd3rsg7ueofpa4il2jy6ctk5hz3xw7qmd2ba"
	)
	return []Shape{
		{"aws-zoned", "aws", "aws:///eu-north-1a/i-0f1e2d3c4b5a69701", Machine},
		{"aws-zoneless", "aws", "aws:////i-0f1e2d3c4b5a69702", Machine},
		{"aws-bare", "aws", "i-0f1e2d3c4b5a69703", Machine},
		{"aws-fargate", "aws", "aws:///eu-north-1a/fargate-192.0.2.17", Virtual},
		{"aws-placeholder", "aws", "aws:///us-east-1b/i-placeholder-pool-2", Virtual},
		{"eks-hybrid", "eks-hybrid", "eks-hybrid:///eu-north-1/prod/edge-1", Machine},
		{"eks-hybrid-like-ec2", "eks-hybrid", "eks-hybrid:///eu-north-1/prod/i-0f1e2d3c4b5a69704", Machine},
		{"vsphere", "vsphere", "vsphere://42176c0e-93ab-4f25-b8d1-60c7e5a9f301", Machine},
		{"vsphere-upper-case", "vsphere", "vsphere://42176C0E-93AB-4F25-B8D1-60C7E5A9F302", Machine},
		{"vsphere-byte-swapped", "vsphere", "vsphere://0e6c1742-ab93-254f-b8d1-60c7e5a9f303", Machine},
		{"oci", "oci", "oci://" + ocid, Machine},
		{"oci-bare", "oci", ocid, Machine},
		{"azure", "azure", "azure:///subscriptions/" + uuid + "/resourceGroups/prod/providers/Microsoft.Compute/virtualMachines/worker-1", Machine},
		{"azure-old", "azure", "azure://" + uuid, Virtual},
		{"gce", "gce", "gce://prod/europe-west1-b/worker-1", Machine},
		{"openstack", "openstack", "openstack:///" + uuid, Machine},
		{"openstack-regional", "openstack", "openstack://RegionOne/" + uuid, Machine},
		{"hetzner-cloud", "hcloud", "hcloud://4711", Machine},
		{"hetzner-robot", "hrobot", "hrobot://4712", Machine},
		{"hetzner-robot-old", "hcloud", "hcloud://bm-4713", Machine},
		{"alibaba", "alicloud", "alicloud://cn-hangzhou.i-bp1f2e3d4c5b6a798001", Machine},
		{"alibaba-bare", "alicloud", "cn-hangzhou.i-bp1f2e3d4c5b6a798002", Machine},
		{"alibaba-hybrid", "ack-hybrid", "ack-hybrid://edge-1", Machine},
		{"digitalocean", "digitalocean", "digitalocean://31415926", Machine},
		{"linode", "linode", "linode://27182818", Machine},
		{"scaleway", "scaleway", "scaleway://instance/fr-par-1/" + uuid, Machine},
		{"exoscale", "exoscale", "exoscale://" + uuid, Machine},
		{"bare-uuid", "", "5d81e6b0-c2f7-4a39-8e14-97b3a0c6d2f5", Machine}, // Exoscale and vSphere both take it.,
		{"ibm", "ibm", "ibm://5c1d7e90a3b84f62///prod/worker-1", Machine},
		{"ibm-powervs", "ibmpowervs", "ibmpowervs://osa/osa21/" + uuid + "/" + uuid, Machine},
		{"ibm-powervs-old", "ibmpowervs", "ibmpowervs://prod/worker-1", Machine},
		{"proxmox", "proxmox", "proxmox://lab/104", Machine},
		{"proxmox-uuid", "proxmox", "proxmox://" + uuid, Machine},
		{"talos", "talos", "talos://metal/192.0.2.18", Machine},
		{"k3s", "k3s", "k3s://worker-1", Machine},
		{"rke2", "rke2", "rke2://worker-1", Machine},
		{"metal3", "metal3", "metal3://default/host-1/machine-1", Machine},
		{"metal3-old", "metal3", "metal3://" + uuid, Machine},
		{"openshift-bare-metal", "baremetalhost", "baremetalhost:///openshift-machine-api/host-1/" + uuid, Machine},
		{"kubevirt", "kubevirt", "kubevirt://worker-1", Machine},
		{"nutanix", "nutanix", "nutanix://" + uuid, Machine},
		{"kind", "kind", "kind://docker/kind/kind-worker", Machine},
		{"cluster-api-docker", "docker", "docker:////worker-1", Machine},
		{"kubemark", "kubemark", "kubemark://hollow-node-6bnrf", Virtual},
		{"kwok", "kwok", "kwok://worker-1", Virtual},
		{"broken-scheme-alone", "", "aws", Broken},
		{"broken-empty-vsphere", "vsphere", "vsphere://", Broken},
		{"broken-unknown-scheme", "foo", "foo://com-2351", Broken},
	}
}
