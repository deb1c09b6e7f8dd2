package cli

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/frontend/output"
)

func TestLogProgressIsRateLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stderr strings.Builder
		eventLog := eventDisplay{app: &app{console: &output.Console{W: &stderr}}}
		for second := range 40 {
			eventLog.logProgress(errand.Notice{Kind: agent.Progress, Text: fmt.Sprint(second, " MB")})
			time.Sleep(time.Second)
		}
		const expected = "errand: 0 MB\nerrand: 15 MB\nerrand: 30 MB\n"
		if actual := stderr.String(); actual != expected {
			t.Errorf("stderr: expected %q, actual %q", expected, actual)
		}
	})
}
