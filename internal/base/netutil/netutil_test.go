package netutil

import (
	"net/netip"
	"strings"
	"testing"
)

func TestIsPublic(t *testing.T) {
	for expected, addrs := range map[bool]string{
		true: "93.184.216.34 172.32.0.1 2606:4700::1 ::ffff:93.184.216.34 64:ff9b::5db8:d822",
		false: "127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 " +
			"224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00:ec2::254 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a00:1 2002:7f00:1::",
	} {
		for addr := range strings.FieldsSeq(addrs) {
			if actual := IsPublic(netip.MustParseAddr(addr)); actual != expected {
				t.Errorf("IsPublic(%s): expected %t, actual %t", addr, expected, actual)
			}
		}
	}
}
