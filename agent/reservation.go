package agent

import (
	"context"
	"math"
	"slices"

	"github.com/errand/errand/llm"
)

const (
	// concurrentOutputTokens is the smallest output allowance that a request
	// accepts while others are in flight. Reserving a model's whole output limit
	// would serialize requests under a budget that pays for hundreds of them.
	concurrentOutputTokens = 32_000
	// Above concurrentOutputTokens, a concurrent request reserves at most
	// 1/concurrentShareDivisor of the unreserved amount.
	concurrentShareDivisor = 16
	// minOutputTokens is enough for a tool call or a short answer, so that the
	// last request under a budget is not wasted.
	minOutputTokens = 1024
)

// reservationRequest describes the model request to reserve for.
type reservationRequest struct {
	// price is nil if it is unknown.
	price        *llm.Price
	inputTokens  int
	outputTokens int
	// requireFullOutput waits until outputTokens fits, instead of accepting a smaller allowance.
	requireFullOutput bool
}

// reservation holds a share of every limit that applies to one request in flight.
type reservation struct {
	// outputTokens is the output allowance, which the caller must enforce.
	outputTokens int
	// isReduced reports that outputTokens would be larger with no other request in flight.
	isReduced bool
	claims    []limitClaim
}

// reservedTotal sums the reservations against one limit of one budget.
type reservedTotal struct {
	requestCount int
	amount       float64
}

// limitClaim is a request's use of one limit, in that limit's unit: US dollars or tokens.
type limitClaim struct {
	reservedTotal *reservedTotal
	// remainingAmount is the limit minus the amount spent.
	remainingAmount float64
	input           float64
	perOutputToken  float64
	// amount is what the claim added to reservedTotal.
	amount float64
}

func (c limitClaim) isContended() bool { return c.reservedTotal.requestCount > 0 }

// reserveCapacity blocks until request fits the cost and token limits of b and its
// ancestors, a limit is reached, or ctx is done. The caller must charge the
// request and then call releaseReservation, without reserving again in between.
//
// A request that has a limit to itself never waits for it, and may generate
// output up to the remaining amount. Every other request must fit beside the
// existing reservations. A limit is therefore exceeded by at most one request.
func (b *Budget) reserveCapacity(ctx context.Context, request reservationRequest) (*reservation, error) {
	for {
		b.tree.mu.Lock()
		var grantedReservation *reservation
		err := b.checkLimitsLocked()
		if err == nil {
			grantedReservation = tryReserve(b.listClaimsLocked(request), request)
		}
		releaseSignal := b.tree.releaseSignal
		b.tree.mu.Unlock()
		if grantedReservation != nil || err != nil {
			return grantedReservation, err
		}
		select {
		case <-releaseSignal:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// releaseReservation returns a reservation and wakes the requests that are blocked in reserveCapacity.
func (b *Budget) releaseReservation(grantedReservation *reservation) {
	b.tree.mu.Lock()
	defer b.tree.mu.Unlock()
	for _, claim := range grantedReservation.claims {
		claim.reservedTotal.requestCount--
		claim.reservedTotal.amount -= claim.amount
	}
	close(b.tree.releaseSignal)
	b.tree.releaseSignal = make(chan struct{})
}

// listClaimsLocked returns one claim for each limit that request counts against.
// It prices the input as a cache miss.
func (b *Budget) listClaimsLocked(request reservationRequest) (claims []limitClaim) {
	var inputCost, outputTokenCost float64
	if price := request.price; price != nil {
		uncachedCost := price.Cost(llm.Usage{Input: request.inputTokens})
		inputCost = max(uncachedCost, price.Cost(llm.Usage{CacheWrite: request.inputTokens}))
		outputTokenCost = price.Cost(llm.Usage{Input: request.inputTokens, Output: 1}) - uncachedCost
	}
	for level := b; level != nil; level = level.parent {
		if limit := level.limits.CostUSD; limit > 0 && inputCost+outputTokenCost > 0 {
			claims = append(claims, limitClaim{
				reservedTotal: &level.reservedCost, remainingAmount: limit - level.spending.CostUSD,
				input: inputCost, perOutputToken: outputTokenCost,
			})
		}
		if limit := level.limits.Tokens; limit > 0 {
			claims = append(claims, limitClaim{
				reservedTotal: &level.reservedTokens, remainingAmount: float64(limit - level.spending.Usage.Total()),
				input: float64(request.inputTokens), perOutputToken: 1,
			})
		}
	}
	return claims
}

// tryReserve adds all claims to their totals, or none and returns nil if one does not fit.
func tryReserve(claims []limitClaim, request reservationRequest) *reservation {
	affordableTokenCount := float64(request.outputTokens)
	for _, claim := range claims {
		affordableTokenCount = min(affordableTokenCount, max(math.Ceil(claim.remainingAmount/claim.perOutputToken), minOutputTokens))
	}
	requiredTokenCount := affordableTokenCount
	if !request.requireFullOutput {
		requiredTokenCount = min(requiredTokenCount, concurrentOutputTokens)
	}
	allowance := affordableTokenCount
	for _, claim := range slices.DeleteFunc(slices.Clone(claims), func(c limitClaim) bool { return !c.isContended() }) {
		availableAmount := claim.remainingAmount - claim.reservedTotal.amount - claim.input
		if availableAmount <= requiredTokenCount*claim.perOutputToken {
			return nil
		}
		allowance = min(allowance, max(requiredTokenCount, availableAmount/claim.perOutputToken/concurrentShareDivisor))
	}
	for i := range claims {
		claim := &claims[i]
		reservedOutput := allowance
		if !claim.isContended() {
			reservedOutput = requiredTokenCount
		}
		claim.amount = claim.input + reservedOutput*claim.perOutputToken
		claim.reservedTotal.amount += claim.amount
		claim.reservedTotal.requestCount++
	}
	return &reservation{outputTokens: int(allowance), isReduced: allowance < affordableTokenCount, claims: claims}
}
