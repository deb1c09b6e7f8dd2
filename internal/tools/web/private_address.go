package web

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"github.com/errand/errand/internal/base/netutil"
)

var errPrivateAddress = errors.New("private address")

// rejectPrivateAddress is a net.Dialer Control function. It checks the address that is being
// dialed, which prevents DNS rebinding.
func rejectPrivateAddress(_, address string, _ syscall.RawConn) error {
	if to, err := netip.ParseAddrPort(address); err != nil || !netutil.IsPublic(to.Addr()) {
		return errPrivateAddress
	}
	return nil
}

// isPublicHost checks a host that a proxy will dial. Behind a proxy, names often do not resolve
// locally, and then only their syntax is checked.
func (c Client) isPublicHost(ctx context.Context, host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return netutil.IsPublic(addr)
	}
	labels := strings.Split(strings.ToLower(strings.TrimSuffix(host, ".")), ".")
	topLevelLabel := labels[len(labels)-1]
	// No top-level domain starts with a digit; 0x7f.1 is an alternative IPv4 notation.
	if len(labels) == 1 || topLevelLabel == "" || topLevelLabel[0] < 'a' || topLevelLabel[0] > 'z' ||
		slices.Contains([]string{"localhost", "local", "internal", "lan", "arpa"}, topLevelLabel) {
		return false
	}
	lookup := c.lookupIP
	if lookup == nil {
		lookup = net.DefaultResolver.LookupNetIP
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout/20)
	defer cancel()
	addrs, _ := lookup(ctx, "ip", host)
	return !slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return !netutil.IsPublic(addr) })
}
