package effective

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/permission"
)

// CheckWithin returns nil if t differs from upperBound only by being more restrictive, and
// otherwise an error for the first difference that could grant a permission.
func (t *Configuration) CheckWithin(upperBound *Configuration) error {
	differingKey := findDifferingKey(t.withoutRules(), upperBound.withoutRules())
	switch {
	case !upperBound.InWorkspace(t.Root):
		return fmt.Errorf("its repository, %s, is outside the workspace", t.Root)
	case t.Trusted && (t.Root != upperBound.Root || !upperBound.Trusted):
		return fmt.Errorf("%s is trusted, so its settings can grant more permissions", t.Root)
	case differingKey != "":
		return fmt.Errorf("setting %q differs from the server's value", differingKey)
	case !slices.Equal(t.Roots[1:], upperBound.Roots[1:]):
		return errors.New("the additional directories differ from the server's")
	case upperBound.Policy.IntentRequiredBy != "" && t.Policy.IntentRequiredBy == "":
		return fmt.Errorf("the intent requirement of the policy %s does not apply", upperBound.Policy.IntentRequiredBy)
	}
	if file, isMissing := findMissing(upperBound.Policy.Files, t.Policy.Files); isMissing {
		return fmt.Errorf("the policy %s does not apply", file)
	}
	if rule, isMissing := findMissing(upperBound.listRestrictions(), t.listRestrictions()); isMissing {
		return fmt.Errorf("the rule %s does not match the same calls", rule.text)
	}
	if rule, isAdded := findMissing(t.listGrants(), upperBound.listGrants()); isAdded {
		return fmt.Errorf("the rule %s allows different calls", rule.text)
	}
	return nil
}

// findMissing returns the first element of requiredItems that list does not contain.
func findMissing[T comparable](requiredItems, list []T) (item T, found bool) {
	for _, item := range requiredItems {
		if !slices.Contains(list, item) {
			return item, true
		}
	}
	return item, false
}

// findDifferingKey returns the JSON key of the first top-level setting that differs, or "".
func findDifferingKey(a, b config.Settings) string {
	for field, value := range reflect.ValueOf(a).Fields() {
		if !reflect.DeepEqual(value.Interface(), reflect.ValueOf(b).FieldByIndex(field.Index).Interface()) {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			return cmp.Or(key, field.Name)
		}
	}
	return ""
}

func (t *Configuration) withoutRules() config.Settings {
	s := t.Settings
	s.Permissions.Allow = nil
	s.Permissions.Ask = nil
	s.Permissions.Deny = nil
	return s
}

// anchoredRule is a rule with the base directory of its path pattern, if it has one.
type anchoredRule struct{ kind, text, baseDir string }

func (t *Configuration) listGrants() []anchoredRule {
	return slices.Concat(t.anchorRules("allow", t.Permissions.Allow, t.Dir), t.anchorRules("approvable", t.Approvable, t.Dir))
}

// listRestrictions anchors a relative pattern at both Dir and Root, as the permission gate does.
func (t *Configuration) listRestrictions() []anchoredRule {
	anchoredRules := slices.Concat(
		t.anchorRules("ask", t.Permissions.Ask, t.Dir, t.Root),
		t.anchorRules("deny", t.Permissions.Deny, t.Dir, t.Root),
		t.anchorRules("policy", t.Policy.Deny, t.Dir, t.Root),
	)
	for _, requirement := range t.Policy.Approvals {
		anchoredRules = append(anchoredRules, t.anchorRules(fmt.Sprint("signed by ", requirement.Quorum), []permission.Rule{requirement.Rule}, t.Dir, t.Root)...)
	}
	return anchoredRules
}

func (t *Configuration) anchorRules(kind string, rules []permission.Rule, defaultBaseDirs ...string) (anchoredRules []anchoredRule) {
	for _, rule := range rules {
		baseDirs := defaultBaseDirs
		path := rule.Pattern
		switch {
		case path == "" || !tools.HasPathRules(rule.Tool),
			pathutil.HasHomePrefix(path), strings.HasPrefix(path, "//"):
			baseDirs = []string{""}
		case path[0] == '/':
			baseDirs = []string{cmp.Or(rule.Source.Root, t.Dir)}
		}
		for _, dir := range baseDirs {
			anchoredRules = append(anchoredRules, anchoredRule{kind, rule.String(), dir})
		}
	}
	return anchoredRules
}
