package sandbox

import (
	"errors"
	"fmt"
	"strings"
)

// Tier identifies the isolation mechanism of a sandbox.
type Tier string

// The tiers, strongest first.
const (
	Namespaces Tier = "namespaces"
	Landlock   Tier = "landlock"
	Seatbelt   Tier = "seatbelt"
	None       Tier = "none"
)

// UnmarshalText parses a tier name, ignoring case. "" and "auto" both select automatic detection.
func (t *Tier) UnmarshalText(text []byte) error {
	switch name := Tier(strings.ToLower(strings.TrimSpace(string(text)))); name {
	case "", "auto":
		*t = ""
	case Namespaces, Landlock, Seatbelt, None:
		*t = name
	default:
		return fmt.Errorf("unknown sandbox tier %q; use auto, namespaces, landlock, seatbelt or none", text)
	}
	return nil
}

// DetectTier returns requested, or an error if that tier is unavailable. If requested is empty, it
// returns the strongest available tier, which may be [None]. It executes no program.
func DetectTier(requestedTier Tier) (Tier, error) {
	if err := requestedTier.UnmarshalText([]byte(requestedTier)); err != nil {
		return None, err
	}
	if requestedTier != "" {
		if err := requestedTier.CheckAvailable(); err != nil {
			return None, fmt.Errorf("sandbox.tier is %q, but %w; remove the setting to use the strongest available tier", requestedTier, err)
		}
		return requestedTier, nil
	}
	for _, tier := range []Tier{Namespaces, Landlock, Seatbelt} {
		if tier.CheckAvailable() == nil {
			return tier, nil
		}
	}
	return None, nil
}

var errUnsupportedOS = errors.New("that tier is not supported on this operating system")

// CheckAvailable returns an error with the cause if t is unavailable on this host.
func (t Tier) CheckAvailable() error {
	if t == None {
		return nil
	}
	return checkTier(t)
}
