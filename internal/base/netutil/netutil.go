// Package netutil classifies IP addresses.
package netutil

import (
	"net/netip"
	"slices"
)

// IsPublic reports whether addr is routable on the public internet. Loopback,
// link-local, private, reserved and cloud-internal addresses are not.
func IsPublic(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	inPrefix := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) }
	switch b := addr.As16(); {
	case inPrefix("64:ff9b::/96"): // NAT64 and 6to4 embed an IPv4 address
		return IsPublic(netip.AddrFrom4([4]byte(b[12:])))
	case inPrefix("2002::/16"):
		return IsPublic(netip.AddrFrom4([4]byte(b[2:6])))
	case addr.Is6():
		return inPrefix("2000::/3") && !inPrefix("2001::/32")
	}
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && !slices.ContainsFunc([]string{
		"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4",
		"168.63.129.16/32", // Azure's host agent
	}, inPrefix)
}
