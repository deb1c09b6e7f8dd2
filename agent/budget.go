package agent

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/errand/errand/llm"
)

// Limits holds the maximum values of a Budget. A zero field means no limit.
type Limits struct {
	Tokens    int
	ToolCalls int
	CostUSD   float64
	Time      time.Duration
}

// Budget tracks usage against Limits. Budgets nest: usage charged to a budget is also
// charged to its ancestors, such as those of the process and the batch. It is safe for
// concurrent use.
type Budget struct {
	limits    Limits
	parent    *Budget
	startTime time.Time

	// tree.mu guards the fields below it.
	tree           *budgetTree
	spending       Spending
	reservedCost   reservedTotal
	reservedTokens reservedTotal
}

// budgetTree is shared by a root budget and all its descendants, so that a
// reservation on several levels is atomic.
type budgetTree struct {
	mu sync.Mutex
	// releaseSignal is closed and replaced whenever a reservation is released.
	releaseSignal chan struct{}
}

// Spending is the total usage charged to a budget.
type Spending struct {
	Usage   llm.Usage
	CostUSD float64
	// Unpriced is set if CostUSD excludes a model whose price is unknown.
	Unpriced  bool
	ToolCalls int
	Requests  int
	APITime   time.Duration
	ByModel   map[string]ModelSpending
}

// ModelSpending is the usage of one model.
type ModelSpending struct {
	Model    llm.Model
	Usage    llm.Usage
	CostUSD  float64
	Unpriced bool
}

// NewBudget returns a budget whose time limit starts now. parent may be nil.
func NewBudget(parent *Budget, limits Limits) *Budget {
	tree := &budgetTree{releaseSignal: make(chan struct{})}
	if parent != nil {
		tree = parent.tree
	}
	return &Budget{
		limits: limits, parent: parent, startTime: time.Now(), tree: tree,
		spending: Spending{ByModel: map[string]ModelSpending{}},
	}
}

// Spent returns a copy of the usage charged so far.
func (b *Budget) Spent() Spending {
	b.tree.mu.Lock()
	defer b.tree.mu.Unlock()
	spending := b.spending
	spending.ByModel = maps.Clone(spending.ByModel)
	return spending
}

// LimitsCost reports whether b or an ancestor has a cost limit.
func (b *Budget) LimitsCost() bool {
	return b != nil && (b.limits.CostUSD > 0 || b.parent.LimitsCost())
}

// Bound returns a context with the earliest deadline of b and its ancestors. On expiry
// its cause is a MaxTime failure. The caller must call the cancel function.
func (b *Budget) Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	var earliestBudget *Budget
	for level := b; level != nil; level = level.parent {
		if level.limits.Time > 0 && (earliestBudget == nil || level.getDeadline().Before(earliestBudget.getDeadline())) {
			earliestBudget = level
		}
	}
	if earliestBudget == nil {
		return context.WithCancel(ctx)
	}
	return context.WithDeadlineCause(ctx, earliestBudget.getDeadline(),
		Fail(MaxTime, "the time limit of %s was reached; raise --max-time", earliestBudget.limits.Time))
}

func (b *Budget) getDeadline() time.Time { return b.startTime.Add(b.limits.Time) }

// Exhausted returns a failure if a cost or token limit of b or an ancestor has been reached.
func (b *Budget) Exhausted() error {
	if b == nil {
		return nil
	}
	b.tree.mu.Lock()
	defer b.tree.mu.Unlock()
	return b.checkLimitsLocked()
}

func (b *Budget) checkLimitsLocked() error {
	for level := b; level != nil; level = level.parent {
		limits := level.limits
		spending := level.spending
		switch {
		case limits.CostUSD > 0 && spending.CostUSD >= limits.CostUSD:
			return Fail(MaxCost, "the cost limit of $%g was reached ($%.4f spent); raise --max-cost", limits.CostUSD, spending.CostUSD)
		case limits.Tokens > 0 && spending.Usage.Total() >= limits.Tokens:
			return Fail(OverBudget, "the limit of %d tokens was reached (%d used); raise budget.tokens", limits.Tokens, spending.Usage.Total())
		}
	}
	return nil
}

// chargeToolCall counts a call that is about to run, or fails if a limit has been reached.
func (b *Budget) chargeToolCall() error {
	b.tree.mu.Lock()
	defer b.tree.mu.Unlock()
	for level := b; level != nil; level = level.parent {
		if limit := level.limits.ToolCalls; limit > 0 && level.spending.ToolCalls >= limit {
			return Fail(OverBudget, "the limit of %d tool calls was reached; raise budget.toolCalls", limit)
		}
	}
	for level := b; level != nil; level = level.parent {
		level.spending.ToolCalls++
	}
	return nil
}

// chargeRequest counts one request. cost is nil if the price is unknown.
func (b *Budget) chargeRequest(model llm.Model, usage llm.Usage, cost *float64, duration time.Duration) {
	b.tree.mu.Lock()
	defer b.tree.mu.Unlock()
	for level := b; level != nil; level = level.parent {
		spending := &level.spending
		spending.Requests++
		spending.APITime += duration
		if usage == (llm.Usage{}) && cost == nil {
			continue
		}
		modelTotal := spending.ByModel[model.Name]
		modelTotal.Model = model
		modelTotal.Usage = modelTotal.Usage.Plus(usage)
		spending.Usage = spending.Usage.Plus(usage)
		if cost == nil {
			modelTotal.Unpriced = true
			spending.Unpriced = true
		} else {
			modelTotal.CostUSD += *cost
			spending.CostUSD += *cost
		}
		spending.ByModel[model.Name] = modelTotal
	}
}

// findNearLimit returns the name of a limit that is at least 80% used, or "".
func (b *Budget) findNearLimit() string {
	const warningFraction = 0.8
	isNear := func(usedAmount, limit float64) bool { return limit > 0 && usedAmount >= warningFraction*limit }
	b.tree.mu.Lock()
	defer b.tree.mu.Unlock()
	for level := b; level != nil; level = level.parent {
		limits := level.limits
		spending := level.spending
		switch {
		case isNear(spending.CostUSD, limits.CostUSD):
			return "cost"
		case isNear(float64(spending.Usage.Total()), float64(limits.Tokens)):
			return "token"
		case isNear(float64(spending.ToolCalls), float64(limits.ToolCalls)):
			return "tool call"
		case isNear(time.Since(level.startTime).Seconds(), limits.Time.Seconds()):
			return "time"
		}
	}
	return ""
}
