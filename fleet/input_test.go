package fleet

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/frontend/batch"
)

func TestValidateTaskRejectsUnsafeRepoAndRef(t *testing.T) {
	const validRepo = "https://git.example.com/acme/shop.git"
	for _, task := range []batch.Task{
		{Repo: validRepo}, {Repo: "git@git.example.com:acme/shop.git", Ref: "release/1.2"}, {Repo: "ssh://git@git.example.com:2222/shop"},
		{Repo: "file:///srv/shop", Cwd: "web/app"}, {Repo: validRepo, Ref: "refs/pull/7/head"},
	} {
		task.ID = "a"
		task.Prompt = "p"
		if validateTask(task) != nil {
			t.Errorf("%+v: expected no error, got %v", task, validateTask(task))
		}
	}
	for _, task := range []batch.Task{
		{}, {Repo: "ext::true"}, {Repo: "fd::0"}, {Repo: "--upload-pack=true"}, {Repo: "shop"}, {Repo: "../shop"},
		{Repo: "ssh://-v/shop"}, {Repo: "ssh://-v@git.example.com/shop"}, {Repo: "git.example.com:-v"}, {Repo: "other://git.example.com/shop"},
		{Repo: "https://hunter2@git.example.com/shop"}, {Repo: "ssh://me:hunter2@git.example.com/shop"}, {Repo: "me:hunter2@git.example.com:shop"},
		{Repo: validRepo + "?token=hunter2"}, {Repo: "https://git.example.com/acme/%2e%2e/other"},
		{Repo: validRepo, Ref: "--upload-pack=true"}, {Repo: validRepo, Ref: "main:refs/heads/x"}, {Repo: validRepo, Ref: "+main"}, {Repo: validRepo, Ref: "refs/*"},
		{Repo: validRepo, Cwd: "../x"}, {Repo: validRepo, Cwd: "/etc"},
	} {
		task.ID = "a"
		task.Prompt = "p"
		if err := validateTask(task); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: expected an error without the password, got %v", task, err)
		}
	}
}

func TestAllowedRepositories(t *testing.T) {
	for _, test := range []struct {
		allowed, repo string
		expected      bool
	}{
		{"https://git.example.com/acme", "https://GIT.example.com/acme/shop.git", true},
		{"https://git.example.com/acme/shop.git", "https://git.example.com/acme/shop", true},
		{"git@git.example.com:acme", "ssh://git@git.example.com/acme/shop", true},
		{"https://git.example.com/acme", "https://git.example.com/acme-other/shop", false},
		{"https://git.example.com", "https://git.example.com.example.org/shop", false},
		{"https://git.example.com", "http://git.example.com/shop", false},
	} {
		allowed, err1 := parseRepoLocation(test.allowed)
		repo, err2 := parseRepoLocation(test.repo)
		if err1 != nil || err2 != nil {
			t.Fatalf("%+v: expected valid locations, got %v and %v", test, err1, err2)
		}
		assertEqual(t, test.repo+" within "+test.allowed, repo.isWithin(allowed), test.expected)
	}
}

func TestPlanEnforcesTemporalLimits(t *testing.T) {
	read := func(tasks int, prompt func() string) (batchPlan, error) {
		var text strings.Builder
		for i := range tasks {
			fmt.Fprintf(&text, `{"id":%d,"prompt":%q}`+"\n", i, prompt())
		}
		path := filepath.Join(t.TempDir(), "tasks.jsonl")
		if err := os.WriteFile(path, []byte(text.String()), 0o644); err != nil {
			t.Fatal(err)
		}
		return (&planFlags{repo: "https://git.example.com/shop", lostAfter: time.Minute}).readPlan(path)
	}
	randomData := rand.NewChaCha8([32]byte{})
	randomText := func() string {
		data := make([]byte, 10_000)
		_, _ = randomData.Read(data)
		return fmt.Sprintf("%x", data)
	}
	for tasks, length := range map[int]int{5000: 1000, 20: 300_000} {
		p, err := read(tasks, func() string { return strings.Repeat("a", length) })
		found := 0
		for _, compressedData := range p.Pages {
			page, err := unpackTasks(compressedData)
			found += len(page)
			if err != nil || len(page) > tasksPerPage || len(page)*length > maxPageSize {
				t.Errorf("expected a page within the limits, got %d tasks (error %v)", len(page), err)
			}
		}
		if err != nil || found != tasks {
			t.Errorf("expected %d tasks, got %d (error %v)", tasks, found, err)
		}
	}
	if _, err := read(200, randomText); err == nil || !strings.Contains(err.Error(), "split it") {
		t.Errorf("expected a size error for 2 MB of random data, got %v", err)
	}
	if _, err := read(1, func() string { return strings.Repeat("a", maxPageSize) }); err == nil || !strings.Contains(err.Error(), "line 1") {
		t.Errorf("expected an error on line 1 for a task larger than a page, got %v", err)
	}
}

func TestErrandDoesNotDependOnTemporal(t *testing.T) {
	dependsOnTemporal := func(program string) bool {
		list, err := exec.Command("go", "list", "-deps", program).CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, list)
		}
		return strings.Contains(string(list), "go.temporal.io/") || strings.Contains(string(list), "google.golang.org/grpc")
	}
	assertEqual(t, "errand depends on Temporal or gRPC", dependsOnTemporal("../cmd/errand"), false)
	assertEqual(t, "errand-fleet depends on Temporal or gRPC", dependsOnTemporal("./cmd/errand-fleet"), true)
}
