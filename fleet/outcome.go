package fleet

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
)

const (
	// partSize is below the payload size at which Temporal logs warnings.
	partSize      = 500 << 10
	maxPatchBytes = 64 << 20
)

// taskOutcome is the result, origin and patch of a task.
type taskOutcome struct {
	Result  errand.Result
	Failure *agent.Failure
	Origin  resultOrigin
	Patch   []byte `json:"-"`
	// skipped is set for a success from an earlier submission of the batch.
	skipped bool
}

// resultOrigin identifies the commit, worker and attempt that produced a result.
type resultOrigin struct {
	// Commit is the base commit of the patch.
	Commit  string `json:"commit,omitempty"`
	Worker  string `json:"worker,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	// Warnings contains the messages that a local run would print to stderr.
	Warnings []string `json:"warnings,omitempty"`
}

// outcomeRef lists the IDs of the workflows that store an outcome.
type outcomeRef struct{ Parts []string }

// storeOutcome saves o in Temporal, which limits payloads to 2 MB and histories to 50 MB. Each
// part is the input of a separate content-addressed workflow, so no other storage is needed and
// attempts cannot overwrite each other's parts.
func storeOutcome(ctx context.Context, temporalClient client.Client, queue string, o taskOutcome) (r outcomeRef, err error) {
	head, err := json.Marshal(o)
	if err != nil {
		return r, err
	}
	for part := range slices.Chunk(compressGzip(head, []byte("\n"), o.Patch), partSize) {
		options := client.StartWorkflowOptions{ID: computePartID(part), TaskQueue: queue, WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING}
		if _, err := temporalClient.ExecuteWorkflow(ctx, options, partType, part); err != nil {
			return r, fmt.Errorf("cannot store the result: %w", err)
		}
		r.Parts = append(r.Parts, options.ID)
	}
	return r, nil
}

func (r outcomeRef) loadOutcome(ctx context.Context, temporalClient client.Client) (o taskOutcome, err error) {
	var compressedData []byte
	for _, id := range r.Parts {
		var part []byte
		if err := readWorkflowInput(ctx, temporalClient, id, "", &part); err != nil {
			return o, err
		}
		if computePartID(part) != id {
			return o, fmt.Errorf("the input of workflow %s does not match the hash in its ID", id)
		}
		compressedData = append(compressedData, part...)
	}
	data, err := decompressGzip(compressedData, 2*maxPatchBytes)
	if err != nil {
		return o, err
	}
	head, patch, _ := bytes.Cut(data, []byte("\n"))
	err = json.Unmarshal(head, &o)
	o.Result = o.Result.With(o.Failure)
	o.Patch = patch
	return o, err
}

func computePartID(part []byte) string { return fmt.Sprintf("%s/%x", partType, sha256.Sum256(part)) }

// readWorkflowInput decodes the input of the given workflow run into input.
func readWorkflowInput(ctx context.Context, temporalClient client.Client, id, run string, input any) error {
	history := temporalClient.GetWorkflowHistory(ctx, id, run, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	if !history.HasNext() {
		return fmt.Errorf("the workflow %s has no history", id)
	}
	startedEvent, err := history.Next()
	if err != nil {
		return err
	}
	return converter.GetDefaultDataConverter().FromPayloads(startedEvent.GetWorkflowExecutionStartedEventAttributes().GetInput(), input)
}

func compressGzip(chunks ...[]byte) []byte {
	var compressedData bytes.Buffer
	w := gzip.NewWriter(&compressedData)
	for _, chunk := range chunks {
		_, _ = w.Write(chunk) // Writes to a bytes.Buffer cannot fail.
	}
	_ = w.Close()
	return compressedData.Bytes()
}

func decompressGzip(compressedData []byte, limit int) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(compressedData))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("the stored data exceeds the limit of %d bytes", limit)
	}
	return data, err
}
