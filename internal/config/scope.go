package config

import (
	"reflect"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/errand/errand/internal/config/jsonc"
)

// layerScope selects the settings that a layer may set.
type layerScope int

const (
	scopeAll layerScope = iota
	// scopeRestrictions is for an untrusted project.
	scopeRestrictions
	// scopeDenyAndAsk is for another agent's user settings.
	scopeDenyAndAsk
	// scopeDenyOnly is for a project that the caller excluded, as with --bare.
	scopeDenyOnly
)

// keyAction says how one key is decoded.
type keyAction int

const (
	applyKey keyAction = iota
	applyKeyIfLower
	ignoreKey // the user is warned
	skipKey   // no warning
)

// selectKeyAction returns the action for key. It is an allowlist, so a new setting
// requires trust by default.
func (l settingsLayer) selectKeyAction(key string) keyAction {
	section, _, _ := strings.Cut(key, ".")
	switch {
	case l.includesKey != nil && !l.includesKey(section):
		return skipKey
	case l.scope == scopeAll, key == "$schema", key == "version", key == "permissions", key == "permissions.deny":
		return applyKey
	case l.scope == scopeDenyOnly, l.scope == scopeDenyAndAsk && key != "permissions.ask":
		return skipKey
	case key == "permissions.ask", key == "budget", key == "budget.perPrompt":
		return applyKey
	case key == "maxTurns", section == "budget":
		return applyKeyIfLower
	}
	return ignoreKey
}

// decodeField decodes one struct field if the layer's scope allows its key.
func (d *layerDecoder) decodeField(node *hujson.Value, target reflect.Value, key string) error {
	switch action := d.selectKeyAction(key); {
	case action == skipKey || node.Value.Kind() == 'n':
	case action == applyKey || action == applyKeyIfLower && d.isLower(node, target):
		d.appliedKeys = append(d.appliedKeys, key)
		return d.Decode(node, target, key)
	case !isEmpty(node):
		d.ignoredKeys = append(d.ignoredKeys, key)
	}
	return nil
}

// isLower reports whether node is at least as strict as limit. Zero means no limit.
func (d *layerDecoder) isLower(node *hujson.Value, limit reflect.Value) bool {
	requestedLimit := reflect.New(limit.Type()).Elem()
	return d.DecodeScalar(node, requestedLimit) == nil && (jsonc.NumericValue(limit) == 0 || 0 < jsonc.NumericValue(requestedLimit) && jsonc.NumericValue(requestedLimit) <= jsonc.NumericValue(limit))
}

func isEmpty(v *hujson.Value) bool {
	switch v := v.Value.(type) {
	case *hujson.Object:
		return len(v.Members) == 0
	case *hujson.Array:
		return len(v.Elements) == 0
	}
	return false
}
