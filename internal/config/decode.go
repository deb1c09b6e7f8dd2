package config

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/config/jsonc"
	"github.com/errand/errand/internal/sandbox"
	"github.com/errand/errand/permission"
)

// layerDecoder merges one layer into the settings decoded so far.
type layerDecoder struct {
	settingsLayer
	text  []byte
	tools []string
	jsonc.Decoder
	// ignoredKeys lists the keys that require trust, and appliedKeys the keys that were decoded.
	ignoredKeys, appliedKeys []string
}

// configureDecoder connects the generic decoder to this layer's rules.
func (d *layerDecoder) configureDecoder() {
	d.Decoder = jsonc.Decoder{
		File: d.name, Text: d.text, Lenient: d.isForeign,
		Choices: listChoices, DecodeCustom: d.decodeCustom, DecodeField: d.decodeField, CanSkip: d.canSkip,
	}
}

// canSkip tolerates an unusable list element in another agent's file, unless the element is a restriction.
func (d *layerDecoder) canSkip(key string, err error) bool {
	return d.isForeign && (key == "permissions.allow" || errors.Is(err, hook.ErrUnsupported))
}

func (d *layerDecoder) decodeCustom(node *hujson.Value, target reflect.Value, key string) (isHandled bool, err error) {
	switch typedTarget := target.Addr().Interface().(type) {
	case *hook.Group:
		typedTarget.ProjectDir = d.projectDir
	case *[]permission.Rule:
		return true, d.decodeRules(node, typedTarget, key)
	case *[]string:
		if key == "sandbox.unsandboxed" { // Stored as text, but validated here, where the line is known.
			return false, d.decodeRules(node, new([]permission.Rule), key)
		}
	case *string:
		if literal, ok := node.Value.(hujson.Literal); ok && literal.Kind() == '"' && strings.HasPrefix(key, "sandbox.allowNet[") {
			return false, sandbox.CheckAllowNet(literal.String())
		}
		if key == "webSearch.backend" {
			return true, d.DecodeScalar(node, reflect.ValueOf((*searchBackend)(typedTarget)).Elem())
		}
	}
	return false, nil
}

func (d *layerDecoder) decodeRules(node *hujson.Value, target *[]permission.Rule, key string) error {
	source := permission.Source{Name: d.name, Root: d.root, Lenient: d.isForeign, Tools: d.tools}
	return d.VisitElements(node, key, func(node *hujson.Value, key string) error {
		if node.Value.Kind() != '"' {
			return d.WrapError(node, key, fmt.Errorf(`must be a rule string, such as "Bash(git log *)", got %s`, jsonc.DescribeType(node)))
		}
		rules, err := permission.ParseRules(node.Value.(hujson.Literal).String(), source)
		if err != nil {
			return d.WrapError(node, key, err)
		}
		*target = append(*target, rules...)
		return nil
	})
}
