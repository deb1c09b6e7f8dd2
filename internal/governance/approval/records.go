package approval

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/governance/recorddir"
)

const (
	// Dir contains a directory for each action, named by its ID.
	Dir            = ".errand/records"
	requestFile    = "request.json"
	maxRecordBytes = 4 << 20
)

// Records are the requests and approvals of one repository.
type Records struct {
	// workTrees are searched for records. New records are written to the first.
	workTrees []string
	// stateDir is errand's state directory, or empty. It records used approvals even if the work tree
	// is cleaned or cloned.
	stateDir string
}

// Open returns the records for the work tree at root. They are written to the main work tree,
// because a linked worktree may be deleted.
func Open(root, state string) Records {
	return Records{workTrees: slices.Compact([]string{git.FindMainWorkTree(root), root}), stateDir: state}
}

func getActionDir(tree, id string) recorddir.Dir {
	return recorddir.Dir{Root: tree, Name: filepath.Join(Dir, id)}
}

// Request records an action that was refused because it lacked approval. It is unsigned, so the
// fields other than Action are only informational.
type Request struct {
	Action  Action `json:"action"`
	Session string `json:"session"`
	// Signers are the fingerprints of the keys that can approve the action.
	Signers []string `json:"signers"`
}

// SaveRequest stores request under its action's ID.
func (r Records) SaveRequest(request Request) error {
	data := encodeJSON(request)
	if len(data) > maxRecordBytes/2 {
		return fmt.Errorf("the arguments exceed the limit of %d MiB (got %d bytes)", maxRecordBytes>>21, len(data))
	}
	return getActionDir(r.workTrees[0], request.Action.ID()).Write(requestFile, data)
}

// ErrNoRequest is the error for an ID that has no stored request.
var ErrNoRequest = errors.New("no action has that id")

// LoadRequest loads the request with the given action ID, and verifies that its content matches id.
func (r Records) LoadRequest(id string) (request Request, err error) {
	id = strings.ToLower(id)
	if len(id) != idLength || strings.Trim(id, "0123456789abcdef") != "" {
		return request, ErrNoRequest
	}
	for _, tree := range r.workTrees {
		data, err := getActionDir(tree, id).Read(requestFile, maxRecordBytes)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return request, err
		}
		// Non-canonical arguments could be displayed differently from how a tool parses them.
		err = json.Unmarshal(data, &request)
		if err == nil {
			request.Action.Arguments, err = Canonicalize(request.Action.Arguments)
		}
		if err != nil || request.Action.ID() != id {
			return Request{}, fmt.Errorf("%s was changed after the run wrote it; repeat the run to create a new request", getActionDir(tree, id).Path(requestFile))
		}
		return request, nil
	}
	return request, ErrNoRequest
}

// ListRequests returns the valid requests whose calls have not run yet.
func (r Records) ListRequests() (requests []Request) {
	var ids []string
	for _, tree := range r.workTrees {
		entries, _ := getActionDir(tree, "").List()
		for _, entry := range entries {
			ids = append(ids, entry.Name())
		}
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if request, err := r.LoadRequest(id); err == nil {
			requests = append(requests, request)
		}
	}
	return requests
}
