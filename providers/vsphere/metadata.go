package vsphere

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"net/netip"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A guest can write its own metadata, so the work that it causes is bounded.
const (
	maxMetadataSize    = 1 << 20
	maxEthernets       = 64
	maxStaticAddresses = 256
)

// staticAddresses returns the addresses that cloud-init metadata assigns, in
// the order of the document. They only order the guest's addresses, so metadata
// that cannot be read counts as none.
func staticAddresses(metadata, encoding string) []netip.Addr {
	if encoding != "base64" {
		return nil
	}
	var document struct {
		Network  yaml.Node `yaml:"network"`
		Encoding string    `yaml:"network.encoding"`
	}
	if yaml.Unmarshal(unpack(metadata, encoding), &document) != nil {
		return nil
	}
	var network struct {
		Ethernets yaml.Node `yaml:"ethernets"`
	}
	var err error
	if document.Network.Kind == yaml.ScalarNode {
		err = yaml.Unmarshal(unpack(document.Network.Value, document.Encoding), &network)
	} else {
		err = document.Network.Decode(&network)
	}
	if err != nil || network.Ethernets.Kind != yaml.MappingNode {
		return nil
	}
	return ethernetAddresses(network.Ethernets.Content)
}

// ethernetAddresses takes a mapping's keys and values in turn.
func ethernetAddresses(pairs []*yaml.Node) []netip.Addr {
	var addresses []netip.Addr
	for i := 1; i < min(len(pairs), 2*maxEthernets); i += 2 {
		var ethernet struct {
			Addresses []yaml.Node `yaml:"addresses"`
		}
		if pairs[i].Decode(&ethernet) != nil {
			continue
		}
		for _, item := range ethernet.Addresses {
			text, _, _ := strings.Cut(item.Value, "/")
			if ip, err := netip.ParseAddr(text); err == nil && len(addresses) < maxStaticAddresses {
				addresses = append(addresses, ip.Unmap())
			}
		}
	}
	return addresses
}

// unpack returns nil if the text is not in the encoding.
func unpack(text, encoding string) []byte {
	raw, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(raw) > maxMetadataSize {
		return nil
	}
	switch encoding {
	case "base64", "b64":
		return raw
	case "gzip+base64", "gz+b64":
		packed, err := gzip.NewReader(bytes.NewReader(raw))
		if err != nil {
			return nil
		}
		unpacked, err := io.ReadAll(io.LimitReader(packed, maxMetadataSize))
		if err == nil {
			return unpacked
		}
	}
	return nil
}
