package llmtest

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/errand/errand/llm"
)

// checkHistory applies the rules that every API shares.
func checkHistory(req *llm.Request) error {
	if err := checkTools(req.Tools); err != nil {
		return err
	}
	if !utf8.ValidString(req.System) {
		return errors.New("system: invalid UTF-8")
	}
	if len(req.Messages) == 0 || req.Messages[0].Role != llm.User {
		return errors.New("messages: the first message must have the role user")
	}
	var pendingCallIDs []string
	for i, message := range req.Messages {
		if err := checkBlocks(message); err != nil {
			return fmt.Errorf("messages.%d: %w", i, err)
		}
		if message.Role == llm.Tool {
			index := slices.Index(pendingCallIDs, message.CallID)
			if index < 0 {
				return fmt.Errorf("messages.%d: result for %q, which is not a pending call of the previous reply", i, message.CallID)
			}
			pendingCallIDs = slices.Delete(pendingCallIDs, index, index+1)
			continue
		}
		if len(pendingCallIDs) > 0 {
			return fmt.Errorf("messages.%d: calls without a result immediately after: %q", i, pendingCallIDs)
		}
		for _, call := range message.Calls() {
			if call.ID == "" || slices.Contains(pendingCallIDs, call.ID) {
				return fmt.Errorf("messages.%d: call id %q is empty or a duplicate", i, call.ID)
			}
			pendingCallIDs = append(pendingCallIDs, call.ID)
		}
	}
	if len(pendingCallIDs) > 0 {
		return fmt.Errorf("messages: calls without a result: %q", pendingCallIDs)
	}
	return nil
}

func checkTools(tools []llm.ToolSpec) error {
	seenNames := map[string]bool{}
	for i, tool := range tools {
		if !isValidName(tool.Name) || seenNames[tool.Name] {
			return fmt.Errorf("tools.%d: name %q must be unique and match ^[a-zA-Z0-9_-]{1,64}$", i, tool.Name)
		}
		seenNames[tool.Name] = true
		var schema struct{ Type string }
		if len(tool.Schema) > 0 && (json.Unmarshal(tool.Schema, &schema) != nil || schema.Type != "object") {
			return fmt.Errorf("tools.%d: the schema of %s must have the type \"object\"", i, tool.Name)
		}
	}
	return nil
}

func checkBlocks(message *llm.Message) error {
	hasContent := message.Role == llm.Tool
	for _, block := range message.Blocks {
		if !utf8.ValidString(block.Text) {
			return errors.New("invalid UTF-8")
		}
		if (block.Type == llm.CallBlock || block.Type == llm.ThinkingBlock) && message.Role != llm.Assistant {
			return fmt.Errorf("a %s block in a %s message", block.Type, message.Role)
		}
		hasContent = hasContent || block.Type != llm.TextBlock || strings.TrimSpace(block.Text) != ""
	}
	if !hasContent {
		return errors.New("empty content")
	}
	return nil
}

func isValidName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	return name != "" && len(name) <= 64 && strings.Trim(name, allowed) == ""
}

// signer computes signatures that bind reasoning to its author, its text and the
// preceding history. They are stateless, so they are valid across servers and
// processes.
type signer struct {
	author string
	prefix hash.Hash
}

func newSigner(author string, req *llm.Request) signer {
	s := signer{author, sha256.New()}
	s.hashFields(req.System)
	for _, tool := range req.Tools {
		s.hashFields(tool.Name, tool.Description, string(tool.Schema))
	}
	return s
}

func (s signer) hashFields(fields ...string) {
	for _, field := range fields {
		_, _ = s.prefix.Write(append([]byte(field), 0))
	}
}

// hashMessage excludes earlier reasoning, which clients may drop.
func (s signer) hashMessage(message *llm.Message) {
	s.hashFields(string(message.Role), message.Text())
	for _, call := range message.Calls() {
		s.hashFields(call.Name, call.Args)
	}
}

const digestSize = 12 // 24 hex digits, so a signature is also valid base64

func (s signer) computeSignature(reasoning string) string {
	contentHash := sha256.Sum256([]byte(s.author + "\x00" + reasoning))
	return hex.EncodeToString(contentHash[:digestSize]) + hex.EncodeToString(s.prefix.Sum(nil)[:digestSize])
}

// signReasoning returns the signature of reasoning in the reply to req.
func signReasoning(author string, req *llm.Request, reasoning string) string {
	s := newSigner(author, req)
	for _, message := range req.Messages {
		s.hashMessage(message)
	}
	return s.computeSignature(reasoning)
}

// newSignedBlock returns a thinking block in the format that checkReasoning expects.
func newSignedBlock(reasoning, signature string) llm.Block {
	opaque, _ := json.Marshal(signature)
	return llm.Block{Type: llm.ThinkingBlock, Text: reasoning, Opaque: opaque}
}

// checkReasoning verifies the signatures in the messages for which isSent returns true.
func checkReasoning(author string, req *llm.Request, isSent func(*llm.Message) bool) error {
	var s signer
	hashedCount := 0 // Hashing is deferred until there is reasoning to verify.
	for i, message := range req.Messages {
		for _, block := range message.Blocks {
			if block.Type != llm.ThinkingBlock || !isSent(message) {
				continue
			}
			if hashedCount == 0 {
				s = newSigner(author, req)
			}
			for ; hashedCount < i; hashedCount++ {
				s.hashMessage(req.Messages[hashedCount])
			}
			var actual string
			_ = json.Unmarshal(block.Opaque, &actual)
			switch expected := s.computeSignature(block.Text); {
			case !strings.HasPrefix(actual, expected[:2*digestSize]):
				return fmt.Errorf("messages.%d: Invalid `signature` in `thinking` block: it was modified or signed by another model", i)
			case actual != expected:
				return &llm.Error{Kind: llm.StaleReasoning, Message: fmt.Sprintf("messages.%d: this `thinking` block is bound to a different conversation", i)}
			}
		}
	}
	return nil
}
