package catalog

import (
	"reflect"
	"testing"
)

func TestModelIDVariantsResolveToTableRows(t *testing.T) {
	resolver := newResolver(t, "", "")
	describeName := func(name string) modelInfo {
		p, id := resolver.splitModelName(name)
		return describeModel(route{providerPreset: p}, id)
	}
	for _, test := range []struct {
		name, rowName string
		hasPrice      bool
	}{
		{"gpt-5.4-2026-03-05", "openai/gpt-5.4", true},
		{"gpt-5.6", "openai/gpt-5.6-sol", true},
		{"azure/gpt-5.4-mini-2026-03-17", "azure/gpt-5.4-mini", true},
		{"anthropic/claude-sonnet-4-5-20250929", "anthropic/claude-sonnet-4-5", true},
		{"vertex/claude-opus-4-5@20251101", "anthropic/claude-opus-4-5", true},
		{"arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-opus-5", "bedrock/us.anthropic.claude-opus-5", true},
		{"bedrock/arn:aws:bedrock:us-east-1::foundation-model/anthropic.claude-opus-4-7", "bedrock/anthropic.claude-opus-4-7", true},
		{"bedrock/apac.anthropic.claude-haiku-4-5-20251001-v1:0", "anthropic/claude-haiku-4-5", false},
		{"compat/anthropic/claude-opus-4.7", "anthropic/claude-opus-4-7", false},
	} {
		expected := describeName(test.rowName)
		if expected.price == nil {
			t.Fatalf("%s: expected a row with a price, got %+v", test.rowName, expected)
		}
		if !test.hasPrice {
			expected.price = nil
		}
		if actual := describeName(test.name); !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: expected %+v, got %+v", test.name, expected, actual)
		}
	}
}

func TestVertexHasLongContextPrices(t *testing.T) {
	row, _ := lookupModel(vertexName, "gemini-3.1-pro-preview")
	if actual := row.price.LongAbove; actual != 200_000 {
		t.Errorf("LongAbove: expected 200000, got %d", actual)
	}
}

func TestFindNewestModel(t *testing.T) {
	originalTable := modelTable
	t.Cleanup(func() { modelTable = originalTable })
	modelTable = "\np/a-4-10\t\np/a-4-20250101\t\np/a-4-9\t\np/a-5-mini\t\np/a-5p1-mini\t\nq/a-9\t\n"
	for pattern, expected := range map[string]string{"a-*": "a-4-10", "a-*-mini": "a-5p1-mini", "a-4-9": "a-4-9", "b-*": "b-*"} {
		if actual := findNewestModel("p", pattern); actual != expected {
			t.Errorf("%s: expected %s, got %s", pattern, expected, actual)
		}
	}
}
